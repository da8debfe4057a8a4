description: A restarted provisioner repeats the call for a claim that is still there, with its back-off forgotten.
steps:
  - fault: {call: CreateVolume, error: Unavailable, times: 3}
  - createClaim: data
  - await: {call: CreateVolume, atLeast: 3}
  - stopSidecar: provisioner
  - never: {call: CreateVolume, atLeast: 4, for: 20s}
  - startSidecar: provisioner
  - await: {claim: data, is: Bound}
