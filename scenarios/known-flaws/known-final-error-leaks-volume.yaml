description: "After a final CreateVolume error the provisioner forgets a deleted claim, even if its volume was made."
seed: 0
violates: [no-leaked-volumes]
steps:
  - fault: {call: CreateVolume, when: after, error: Internal}
  - createClaim: vol-1
  - sleep: 1s
