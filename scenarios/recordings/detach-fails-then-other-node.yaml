description: After a failed detach the attachment is uncertain, which does not stop an attach to another node.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, error: Internal, times: 5}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, atLeast: 5}
  - createPod: {name: b, node: node-2, volumes: [data]}
  - await: {pod: b, is: Running}
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: moved
