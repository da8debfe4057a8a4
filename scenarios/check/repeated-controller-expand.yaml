description: The reply to ControllerExpandVolume is lost, so the call is repeated.
check:
  rule: >-
    ControllerExpandVolume SHOULD answer OK for a volume that has the size already. No data is at stake, so this only
    warns.
  harm: One time-out leaves the claim resizing for ever.
  warning: true
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, error: DeadlineExceeded, when: after}
  - expandClaim: {name: data, size: 2Gi}
  - await: {call: ControllerExpandVolume, code: OK}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - await: {claim: data, size: 2Gi}
