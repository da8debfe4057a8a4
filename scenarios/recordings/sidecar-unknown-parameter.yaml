description: A class with an unknown key under the reserved prefix provisions nothing.
classes: {odd: {parameters: {csi.storage.k8s.io/colour: red}}}
steps:
  - createClaim: {name: data, class: odd}
  - await: {event: ProvisioningFailed, claim: data, contains: found unknown parameter key}
  - never: {call: CreateVolume, for: 5s}
