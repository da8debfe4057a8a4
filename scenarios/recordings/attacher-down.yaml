description: Without its attacher an attach times out after two minutes, and succeeds when the attacher is back.
volumes: {data: {}}
steps:
  - stopSidecar: attacher
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedAttachVolume}
  - sleep: 2s
  - inspect: waiting
  - startSidecar: attacher
  - await: {pod: web, is: Running}
  - inspect: running
