description: A volume that is smaller than its claim is deleted, and made again.
steps:
  - fault: {call: CreateVolume, rewrite: {volume: {capacity_bytes: 1}}}
  - fault: {call: DeleteVolume, error: Internal, times: 2}
  - createClaim: data
  - await: {claim: data, is: Bound}
