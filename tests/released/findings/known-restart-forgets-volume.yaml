description: "A restarted kubelet reads only pod directories, and forgets a volume that they do not show."
seed: 0
violates: [call-order, no-leaked-mounts, no-leftover-files]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnstageVolume, error: Internal}
  - deletePod: web
  - await: {call: NodeUnstageVolume}
  - stopKubelet
