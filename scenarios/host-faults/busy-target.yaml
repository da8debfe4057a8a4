description: A file that something on the node holds open fails each unpublish, and the pod stays, until it is closed.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: log, content: line}
  - tamper: {pod: web, volume: data, open: mount/log}
  - deletePod: web
  - await: {call: NodeUnpublishVolume, code: Internal, atLeast: 3}
  - expect: {logged: device or resource busy}
  - tamper: {pod: web, volume: data, close: mount/log}
  - await: {pod: web, is: Gone}
