description: The provisioner gives up on a call after 10 s, and repeats it a second later.
steps:
  - fault: {call: CreateVolume, when: after, delay: 15s}
  - createClaim: data
  - await: {claim: data, is: Bound}
  - sleep: 8s
