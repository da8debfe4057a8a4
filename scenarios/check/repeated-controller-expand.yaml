description: The reply to ControllerExpandVolume is lost, so the call is repeated.
check:
  rule: ControllerExpandVolume must answer OK for a volume that has the size already.
  harm: One time-out leaves the claim resizing for ever.
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, error: DeadlineExceeded, when: after}
  - expandClaim: {name: data, size: 2Gi}
  - await: {call: ControllerExpandVolume, code: OK}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - await: {claim: data, size: 2Gi}
