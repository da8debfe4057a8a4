description: A final CreateVolume error is retried after 1, 2 and 4 s.
steps:
  - fault: {call: CreateVolume, error: Internal, times: 3}
  - createClaim: data
  - await: {claim: data, is: Bound}
