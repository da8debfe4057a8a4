description: A pod whose claim is not bound yet is told so, and runs at its next sync.
steps:
  - fault: {call: CreateVolume, error: Unavailable, times: 3}
  - createClaim: data
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, pod: web, contains: PVC is not bound}
  - await: {pod: web, is: Running}
  - expect: {call: CreateVolume, exactly: 4}
