description: A stranded attachment keeps the scheduler from placing a pod.
seed: 0
driver: {maxVolumesPerNode: 1}
volumes: {vol-1: {}, vol-2: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-2, vol-1]}
  - deleteCSIDriver
  - sleep: 1s
  - createCSIDriver: {attachRequired: false}
  - restartController
  - createStatefulSet: {name: set-1, volumeClaimTemplates: {own: {}}}
  - drain
