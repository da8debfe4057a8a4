description: The flaw lost-volume-strands-attachment. A VolumeAttachment outlives its PersistentVolume and a restart of the controller.
volumes: {data: {}}
steps:
  - stopSidecar: attacher
  - cacheFault: {kind: VolumeAttachment, by: provisioner, delay: 30s}
  - createPod: {name: web, volumes: [data]}
  - sleep: 2s
  - deletePod: {name: web, force: true}
  - deleteClaim: data
  - await: {call: DeleteVolume}
  - sleep: 2s
  - restartController
  - startSidecar: attacher
  - await: {attachment: data, is: Failed}
  - never: {attachment: data, is: Gone, for: 40s}
