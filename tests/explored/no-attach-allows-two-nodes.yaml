seed: 0
driver: {attachRequired: false}
nodes: [node-1, node-2]
volumes: {vol-1: {}}
steps:
  - cacheFault: {kind: CSIDriver, delay: 1s}
  - deleteCSIDriver
  - createCSIDriver: {}
  - createPod: {name: pod-1, node: node-2, volumes: [vol-1]}
  - createPod: {name: pod-2, volumes: [vol-1]}
