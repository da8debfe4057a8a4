description: When the driver's controller crashes, each sidecar exits and probes it again.
steps:
  - fault: {call: CreateVolume, crash: true}
  - createClaim: data
  - await: {claim: data, is: Bound}
  - await: {call: Probe, exactly: 3}
