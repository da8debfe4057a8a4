seed: 0
nodes: [node-1, node-2]
volumes: {vol-1: {}}
steps:
  - fault: {call: NodeStageVolume, hold: gate-1}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {held: gate-1}
  - fault: {call: NodePublishVolume, hold: gate-2}
  - deletePod: pod-1
  - sleep: 3m
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - stopKubelet
  - deletePod: pod-2
  - createPod: {name: pod-3, node: node-2, volumes: [vol-1]}
  - await: {pod: pod-3, is: Running}
