seed: 0
volumes: {vol-1: {volumeMode: Block}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - hostFault: {op: mkdir, errno: ENOSPC, times: always}
  - sleep: 1s
  - deletePod: pod-2
  - stopKubelet
