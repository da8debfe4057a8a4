description: A mount that hangs holds up its unpublish and its pod's deletion, but no other volume.
driver: {attachRequired: false}
volumes: {data: {}, other: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {volume: data, pod: web, hang: mount}
  - deletePod: web
  - await: {call: NodeUnpublishVolume}
  - createPod: {name: next, volumes: [other]}
  - await: {pod: next, is: Running, within: 30s}
  - expect: {pod: web, is: Terminating}
  - inspect: hanging
  - tamper: {volume: data, pod: web, resume: mount}
  - await: {pod: web, is: Gone, within: 15s}
  - await: {call: NodeUnstageVolume, code: OK}
