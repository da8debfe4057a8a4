description: The reply to NodeUnstageVolume is lost, so the call is repeated.
check:
  rule: NodeUnstageVolume MUST be idempotent, and MUST answer OK for a volume that is not staged at the path.
  harm: After one time-out the tear-down is retried for ever, and the volume can never leave the node.
volumes: {data: {}}
steps:
  - fault: {call: NodeUnstageVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {call: NodeUnstageVolume, code: OK}
