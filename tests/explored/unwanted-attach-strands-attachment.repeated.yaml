description: "Found by csilab explore: no-leaked-volumes (control plane): after every pod was deleted, the VolumeAttachment of volume _ on _ stays."
seed: 2847131039
volumes: {vol-1: {}}
steps:
  - cacheFault: {kind: VolumeAttachment, by: attacher, delay: 1s}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - fault: {call: ControllerPublishVolume, hold: gate-1}
  - await: {held: gate-1}
  - sleep: 3s
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - release: gate-1
  - sleep: 500ms
