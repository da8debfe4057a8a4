description: A registrar that exits after a failed registration makes a new socket, so the kubelet tries again.
driver: {attachRequired: false, registered: false, registrarRestarts: true}
volumes: {data: {}}
steps:
  - fault: {call: NodeGetInfo, error: Internal}
  - registerDriver
  - await: {registered: node-1}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - inspect: running
