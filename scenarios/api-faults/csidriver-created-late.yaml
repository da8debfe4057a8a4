description: Without its CSIDriver object a volume counts as attachable. When the object appears, the kubelet stops waiting.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - deleteCSIDriver
  - createPod: {name: web, volumes: [data]}
  - never: {call: NodeStageVolume, for: 30s}
  - createCSIDriver
  - await: {pod: web, is: Running, within: 5s}
