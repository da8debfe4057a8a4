description: Something on the node holds the target open while the pod is deleted.
check:
  rule: >-
    NodeUnpublishVolume MUST undo the publish and delete the target, or answer with an error. The kubelet then retries.
  harm: A backup or a monitoring agent on the node makes mounts leak, or pods stay Terminating for ever.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - tamper: {pod: web, volume: data, open: mount}
  - deletePod: web
  - await: {call: NodeUnpublishVolume}
  - tamper: {pod: web, volume: data, close: mount}
  - await: {pod: web, is: Gone}
