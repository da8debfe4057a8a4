description: A stage that succeeded is undone when the pod goes.
upstream: https://github.com/kubernetes/kubernetes/blob/v1.34.3/test/e2e/storage/csimock/csi_node_stage_error_cases.go
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {calls: [{call: NodeStageVolume, code: OK}, {call: NodeUnstageVolume, code: OK}]}
