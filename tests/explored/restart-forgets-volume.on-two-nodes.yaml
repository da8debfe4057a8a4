seed: 0
nodes: [node-1, node-2]
volumes: {vol-1: {volumeMode: Block}}
steps:
  - fault: {call: NodePublishVolume, hold: gate-1}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {held: gate-1}
  - deletePod: pod-1
  - sleep: 30s
  - createPod: {name: pod-2, node: node-2, volumes: [vol-1]}
  - stopKubelet
  - startKubelet
  - sleep: 2s
