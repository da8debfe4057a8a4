description: Staging fails twice. The kubelet backs off, tries again, and the pod starts.
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: Internal, times: 2}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {call: NodeStageVolume, exactly: 3}
