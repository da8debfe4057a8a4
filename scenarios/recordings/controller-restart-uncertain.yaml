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
  - await: {call: ControllerPublishVolume, atLeast: 10}
  - sleep: 1s
  # The kubelet's next status comes at a random time, within seven and a half minutes of its last.
  - stopSidecar: attacher
  - sleep: 7m
  - startSidecar: attacher
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: undone
