description: "Found by csilab explore: single-node (control plane): volume _ is for one node, but is published on _ and on _."
seed: 2086
nodes: [node-1, node-2]
volumes: {vol-1: {}}
steps:
  - cacheFault: {kind: Node, delay: 5s}
  - createPod: {name: pod-1, node: node-2, volumes: [vol-1]}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 12s
  - deletePod: {name: pod-1, force: true}
  - stopKubelet: node-2
  - sleep: 12s
