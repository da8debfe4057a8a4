description: Something on the node holds the target open while the pod is deleted.
check:
  rule: NodeUnpublishVolume may answer OK only when the target is gone, and a failure must leave it ready for a retry.
  harm: A backup or a monitoring agent on the node makes mounts leak, or pods stay Terminating for ever.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {pod: web, volume: data, open: mount}
  - deletePod: web
  - await: {call: NodeUnpublishVolume}
  - tamper: {pod: web, volume: data, close: mount}
  - await: {pod: web, is: Gone}
