seed: 3768
driver: {attachRequired: false}
volumes: {vol-1: {accessMode: ReadWriteMany, volumeMode: Block, handle: disk}, vol-2: {volumeMode: Block, handle: disk}}
steps:
  - createPod: {name: pod-1, volumes: [vol-2]}
  - sleep: 242ms
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 38ms
  - restartKubelet
