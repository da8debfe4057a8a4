description: A failed detach is retried after 1, 2 and 4 s.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, error: Internal, times: 3}
  - deletePod: web
  - await: {claim: data, is: Detached}
