seed: 0
volumes: {vol-1: {volumeMode: Block, handle: disk}, vol-2: {volumeMode: Block, handle: disk}}
steps:
  - createPod: {name: pod-1, volumes: [vol-2]}
  - createPod: {name: pod-2, volumes: [vol-1]}
