description: Without a selected node, ResourceExhausted is retried like any other error.
steps:
  - fault: {call: CreateVolume, error: ResourceExhausted, times: 3}
  - createClaim: data
  - await: {claim: data, is: Bound}
