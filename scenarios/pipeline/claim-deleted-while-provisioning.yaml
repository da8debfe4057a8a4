description: A CreateVolume whose outcome is unknown is repeated even after its claim has gone, so the volume does not leak.
steps:
  - fault: {call: CreateVolume, error: DeadlineExceeded, when: after, times: 2}
  - createClaim: data
  - await: {call: CreateVolume}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - expect: {call: CreateVolume, exactly: 3}
