description: The reply to CreateVolume is lost, so the call is repeated.
check:
  rule: CreateVolume MUST be idempotent, and MUST answer the same request with the same volume.
  harm: Claims stay Pending, or each time-out leaves a volume that nobody knows of and somebody pays for.
steps:
  - fault: {call: CreateVolume, error: DeadlineExceeded, when: after}
  - createClaim: data
  - await: {claim: data, is: Bound}
