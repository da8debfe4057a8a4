description: The provisioner restarts while it is the only one that remembers a deleted claim.
violates: [no-leaked-volumes]
steps:
  - fault: {call: CreateVolume, error: DeadlineExceeded, when: after, times: always}
  - createClaim: data
  - await: {call: CreateVolume, code: DeadlineExceeded}
  - deleteClaim: data
  - await: {claim: data, is: Gone}
  - restartSidecar: provisioner
