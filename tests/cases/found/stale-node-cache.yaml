seed: 0
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - deletePod: pod-1
  - await: {pod: pod-1, is: Gone}
  - restartKubelet
  - cacheFault: {kind: Node, by: kubelet, delay: 20s}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - await: {pod: pod-2, is: Running}
