description: A failing detach is retried by the attacher, and raises no event.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, error: Internal, times: 4}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, atLeast: 4}
  - sleep: 2s
  - inspect: failing
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: released
