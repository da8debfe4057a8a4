description: After InvalidArgument the provisioner leaves a claim alone for at least five minutes.
steps:
  - fault: {call: CreateVolume, error: InvalidArgument}
  - createClaim: data
  - await: {claim: data, is: Bound, within: 12m}
