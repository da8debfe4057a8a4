description: The reply to ControllerUnpublishVolume is lost, so the call is repeated.
check:
  rule: ControllerUnpublishVolume MUST be idempotent, and MUST answer OK for a volume that is not attached to the node.
  harm: After one time-out the tear-down is retried for ever, and the volume can never leave the node.
volumes: {data: {}}
steps:
  - fault: {call: ControllerUnpublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
