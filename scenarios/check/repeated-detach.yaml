description: The reply to ControllerUnpublishVolume is lost, so the call is repeated.
check:
  rule: "ControllerUnpublishVolume must be idempotent: if there is nothing left to undo, it answers OK."
  harm: After one time-out the tear-down is retried for ever, and the volume can never leave the node.
volumes: {data: {}}
steps:
  - fault: {call: ControllerUnpublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
