description: A stage that only ever failed with a final error is not undone.
upstream: https://github.com/kubernetes/kubernetes/blob/v1.34.3/test/e2e/storage/csimock/csi_node_stage_error_cases.go
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: InvalidArgument, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, code: InvalidArgument}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - never: {call: NodeUnstageVolume, for: 5m}
