description: A pod that goes while the kubelet is reconstructing is torn down when that is done.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - pause: {at: during-reconstruction, hold: scanning}
  - restartKubelet
  - await: {held: scanning}
  - deletePod: {name: web, force: true}
  # Meanwhile the kubelet leaves volumesInUse alone, so the volume stays attached.
  - never: {call: ControllerUnpublishVolume, for: 1m}
  - release: scanning
  - await: {calls: [NodeUnpublishVolume, NodeUnstageVolume, ControllerUnpublishVolume]}
