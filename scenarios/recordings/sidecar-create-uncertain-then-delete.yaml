description: After an uncertain error the call is repeated even for a deleted claim, and the volume is then deleted.
steps:
  - fault: {call: CreateVolume, error: Aborted, times: 3}
  - createClaim: data
  - await: {call: CreateVolume, atLeast: 3}
  - sleep: 1s
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
