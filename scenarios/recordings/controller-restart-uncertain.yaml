description: A restarted controller finds an unfinished attachment by its VolumeAttachment, but undoes it only after the node's next status.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: DeadlineExceeded, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: ControllerPublishVolume, atLeast: 5}
  - stopController
  - deletePod: {name: web, force: true}
  - stopSidecar: attacher
  - sleep: 15s
  - startController
  - sleep: 10s
  - startSidecar: attacher
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: undone
