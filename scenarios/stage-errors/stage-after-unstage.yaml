description: A second pod that comes after the unstage gets a stage of its own.
upstream: https://github.com/kubernetes/kubernetes/blob/v1.34.3/test/e2e/storage/csimock/csi_node_stage_error_cases.go
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {call: NodeUnstageVolume, code: OK}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Running}
  - deletePod: next
  - await: {calls: [NodeStageVolume, NodeUnstageVolume, NodeStageVolume, NodeUnstageVolume]}
