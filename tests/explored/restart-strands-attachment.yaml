kubernetes: "1.36"
seed: 0
volumes: {vol-1: {}}
steps:
  - cacheFault: {kind: VolumeAttachment, delay: 1s}
  - deleteCSIDriver
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 1s
  - restartController
  - drain
  - createCSIDriver: {attachRequired: false}
  - sleep: 5s
  - deleteCSIDriver
