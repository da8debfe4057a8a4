description: Flags set each sidecar's deadline and back-off. The provisioner's pause after InvalidArgument stays five minutes.
sidecarFlags:
  provisioner: [--timeout, 3s, --retry-interval-start=2s, --retry-interval-max=5s]
  attacher: [-timeout=2s, --retry-interval-start=3s, --retry-interval-max=4s]
steps:
  - fault: {call: CreateVolume, delay: 4s}
  - fault: {call: CreateVolume, error: Internal, times: 2}
  - fault: {call: CreateVolume, error: InvalidArgument}
  - createClaim: data
  - await: {claim: data, is: Bound}
  - fault: {call: ControllerPublishVolume, error: Internal, times: 3}
  - fault: {call: ControllerPublishVolume, when: after, delay: 3s}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
