description: A pod that wants a volume whose detach is failing waits for the detach, then gets a new attachment.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, error: Internal, times: 4}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, atLeast: 3}
  - createPod: {name: b, volumes: [data]}
  - await: {pod: b, is: Running}
  - inspect: running
