description: The provisioner refuses a template with an unknown token, and an unknown key under its prefix.
classes:
  token: {parameters: {csi.storage.k8s.io/secret-name: x, csi.storage.k8s.io/secret-namespace: "${pvc.name}"}}
  key: {parameters: {csi.storage.k8s.io/fs-type: ext4}}
steps:
  - createClaim: {name: one, class: token}
  - createClaim: {name: two, class: key}
  - await: {event: ProvisioningFailed, claim: one, contains: "invalid tokens"}
  - await: {event: ProvisioningFailed, claim: two, contains: "unknown parameter key"}
  - expect: {call: CreateVolume, exactly: 0}
