description: After an unstage that failed with a final error, the next pod's volume is staged again.
upstream: https://github.com/kubernetes/kubernetes/blob/v1.34.3/test/e2e/storage/csimock/csi_node_stage_error_cases.go
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnstageVolume, error: InvalidArgument, times: always}
  - deletePod: web
  - await: {call: NodeUnstageVolume, code: InvalidArgument}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Running}
  - clearFaults
  - deletePod: next
  - await:
      calls:
        - {call: NodeStageVolume, code: OK}
        - {call: NodeUnstageVolume, code: InvalidArgument}
        - {call: NodeStageVolume, code: OK}
        - {call: NodeUnstageVolume, code: OK}
