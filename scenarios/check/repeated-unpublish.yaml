description: The reply to NodeUnpublishVolume is lost, so the call is repeated.
check:
  rule: "NodeUnpublishVolume must be idempotent: if there is nothing left to undo, it answers OK."
  harm: After one time-out the tear-down is retried for ever, and the volume can never leave the node.
volumes: {data: {}}
steps:
  - fault: {call: NodeUnpublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {call: NodeUnpublishVolume, code: OK}
