description: The attacher's first retry comes at once, and the next ones after 1, 4 and 8 s.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: Internal, times: 5}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
