description: A kubelet that cannot report a volume as in use does not mount it, and says nothing.
volumes: {data: {}}
steps:
  - apiFault: {kind: Node, verb: write, by: kubelet, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {event: SuccessfulAttachVolume}
  - never: {call: NodeStageVolume, for: 5m}
  - expect: {event: FailedMount, exactly: 0}
  - clearFaults
  - await: {pod: web, is: Running}
