description: Without its CSIDriver object a volume counts as attachable. When the object appears, the kubelet stops waiting.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - deleteCSIDriver
  # No attacher answers, as for a driver that was deployed without one.
  - cacheFault: {kind: VolumeAttachment, by: attacher, hold: attacher}
  - createPod: {name: web, volumes: [data]}
  - never: {call: NodeStageVolume, for: 30s}
  - createCSIDriver
  - await: {pod: web, is: Running, within: 5s}
