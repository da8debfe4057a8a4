description: Without its secret a volume is not made, but it is deleted.
steps:
  - createClaim: {name: data, provisionerSecret: creds}
  - await: {event: ProvisioningFailed, claim: data}
  - never: {call: CreateVolume, for: 2s}
  - createSecret: {name: creds, data: {key: not-the-real-secret}}
  - await: {claim: data, is: Bound}
  - deleteSecret: creds
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
