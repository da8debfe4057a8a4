seed: 7964
nodes: [node-1, node-2]
volumes: {vol-1: {accessMode: ReadWriteOncePod}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - createPod: {name: pod-2, node: node-2, volumes: [vol-1]}
  - reboot
  - fault: {call: NodePublishVolume, hold: gate-1}
  - await: {held: gate-1}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - createPod: {name: pod-4, volumes: [vol-1]}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - createPod: {name: pod-6, volumes: [vol-1]}
  - createPod: {name: pod-7, volumes: [vol-1]}
  - createPod: {name: pod-8, volumes: [vol-1]}
  - createPod: {name: pod-9, volumes: [vol-1]}
  - createPod: {name: pod-10, volumes: [vol-1]}
  - createPod: {name: pod-11, volumes: [vol-1]}
  - stopKubelet
