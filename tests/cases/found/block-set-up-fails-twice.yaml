seed: 0
volumes: {vol-1: {volumeMode: Block}}
steps:
  - hostFault: {op: mount, errno: EIO, times: always}
  - hostFault: {op: unlink, errno: EIO, times: always}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - deletePod: pod-1
  - sleep: 2s
