description: The reply to NodeUnpublishVolume is lost, so the call is repeated.
check:
  rule: NodeUnpublishVolume MUST be idempotent, so it succeeds when nothing is left to undo.
  harm: After one time-out the tear-down is retried for ever, and the volume can never leave the node.
volumes: {data: {}}
steps:
  - fault: {call: NodeUnpublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {call: NodeUnpublishVolume, code: OK}
