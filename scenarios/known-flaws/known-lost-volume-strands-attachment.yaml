description: A restarted controller overlooks a VolumeAttachment whose PersistentVolume has gone, so it stays for ever.
violates: [no-leaked-volumes]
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
