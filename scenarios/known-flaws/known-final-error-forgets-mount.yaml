description: "After a final error the kubelet sends no tear-down, even if an earlier attempt mounted the volume."
seed: 0
violates: [call-order, no-leaked-mounts, no-leftover-files]
volumes: {vol-1: {}}
steps:
  - fault: {call: NodeStageVolume, times: always, when: after, error: Internal}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {event: FailedMount, pod: pod-1}
  - deletePod: pod-1
  - await: {pod: pod-1, is: Gone}
