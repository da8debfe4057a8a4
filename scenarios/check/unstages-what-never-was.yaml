description: A stage times out before it reaches the driver, and the pod goes, so an unstage follows.
check:
  rule: If the volume is not staged at the path, NodeUnstageVolume MUST answer OK.
  harm: The volume stays in use on the node, and can never move to another.
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: DeadlineExceeded, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume}
  - deletePod: web
  - await: {call: NodeUnstageVolume, code: OK}
