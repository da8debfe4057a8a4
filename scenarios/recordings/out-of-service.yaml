description: The out-of-service taint removes a dead node's pods and detaches their volumes at once.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - powerOff
  - createPod: {name: next, node: node-2, volumes: [data]}
  - await: {node: node-1, is: NotReady}
  - sleep: 10s
  - expect: {call: ControllerUnpublishVolume, exactly: 0}
  - markOutOfService
  - await: {pod: web, is: Gone, within: 30s}
  - await: {pod: next, is: Running, within: 30s}
  - inspect: moved
