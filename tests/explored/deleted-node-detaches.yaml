seed: 3029721299
nodes: [node-2]
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - deletePod: pod-1
  - restartController
  - deleteNode
  - sleep: 1s
  - reboot
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 658ms
  - stopController
  - restartKubelet
  - sleep: 418ms
  - sleep: 1s
  - sleep: 12s
