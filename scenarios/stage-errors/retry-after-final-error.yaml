description: A stage that fails with a final error is retried, with no unstage in between.
upstream: https://github.com/kubernetes/kubernetes/blob/v1.34.3/test/e2e/storage/csimock/csi_node_stage_error_cases.go
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: InvalidArgument, times: 3}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await:
      calls: [{call: NodeStageVolume, code: InvalidArgument}, {call: NodeStageVolume, code: OK}, {call: NodeUnstageVolume, code: OK}]
