description: The reply to NodeUnstageVolume is lost, so the call is repeated.
check:
  rule: "NodeUnstageVolume must be idempotent: if there is nothing left to undo, it answers OK."
  harm: After one time-out the tear-down is retried for ever, and the volume can never leave the node.
volumes: {data: {}}
steps:
  - fault: {call: NodeUnstageVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {call: NodeUnstageVolume, code: OK}
