description: A dead registration socket does no harm until the kubelet restarts; then the driver is missing until it is made anew.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - killRegistrar
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - restartKubelet
  - never: {registered: node-1, for: 2m}
  - expect: {event: FailedMount, contains: not found in the list of registered CSI drivers}
  - registerDriver
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
