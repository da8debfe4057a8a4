description: "Found by csilab explore: call-order (kubelet): volume _ is detached while it is still staged on _."
seed: 0
steps:
  - fault: {call: ControllerUnpublishVolume, hold: gate-1}
  - createClaim: vol-1
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 1s
  - deletePod: pod-1
  - sleep: 1s
  - createPod: {name: pod-2, volumes: [vol-1]}
  - fault: {call: ControllerUnpublishVolume, hold: gate-2, error: Internal}
  - await: {held: gate-2}
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
