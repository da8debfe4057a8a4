description: NotFound from a detach is an error like any other.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, error: NotFound, times: 2}
  - deletePod: web
  - await: {claim: data, is: Detached}
