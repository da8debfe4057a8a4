description: The reply to ControllerPublishVolume is lost, so the call is repeated.
check:
  rule: >-
    ControllerPublishVolume MUST be idempotent, and MUST answer OK for a volume that is attached to the node already.
  harm: After one time-out the pod never starts, or its volume is set up twice and taken apart once.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {pod: web, is: Gone}
