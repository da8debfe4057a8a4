description: The reply to NodePublishVolume is lost, so the call is repeated.
check:
  rule: NodePublishVolume MUST be idempotent, and MUST answer OK for a volume that is at the target already.
  harm: After one time-out the pod never starts, or its volume is set up twice and taken apart once.
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {pod: web, is: Gone}
