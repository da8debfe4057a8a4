description: "After a final CreateVolume error the provisioner forgets a deleted claim, even if its volume was made."
seed: 0
violates: [no-leaked-volumes]
steps:
  - fault: {call: CreateVolume, when: after, error: Internal, times: always}
  - createClaim: vol-1
  - await: {call: CreateVolume, code: Internal}
  - deleteClaim: vol-1
  - await: {claim: vol-1, is: Gone}
  - sleep: 5s
