description: A failed attach is uncertain, so a detach follows when the pod goes.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: Internal, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: ControllerPublishVolume, atLeast: 5}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 15s
  - inspect: released
