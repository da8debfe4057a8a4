description: After a final error, a deleted claim gets one more call and is then forgotten.
steps:
  - fault: {call: CreateVolume, error: Internal, times: always}
  - createClaim: data
  - await: {call: CreateVolume, atLeast: 3}
  - sleep: 1s
  - deleteClaim: data
  - never: {call: CreateVolume, atLeast: 5, for: 15s}
