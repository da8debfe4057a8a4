description: A stage that only ever timed out may have done its work, so it is undone when the pod goes.
upstream: https://github.com/kubernetes/kubernetes/blob/v1.34.3/test/e2e/storage/csimock/csi_node_stage_error_cases.go
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: DeadlineExceeded, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, code: DeadlineExceeded}
  - deletePod: web
  - await: {calls: [{call: NodeStageVolume, code: DeadlineExceeded}, {call: NodeUnstageVolume, code: OK}]}
