description: "Found by csilab explore: single-node (control plane): volume _ is for one node, but is published on _ and on _."
kubernetes: "1.36"
seed: 2705286534
nodes: [node-1, node-2]
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 164ms
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - stopController
  - sleep: 1s
  - deleteCSIDriver
  - createPod: {name: pod-2, node: node-2, volumes: [vol-1]}
  - stopKubelet
  - sleep: 5s
