description: A file lies where the target should be, so the first publish fails. The kubelet removes it and tries again.
check:
  rule: >-
    NodePublishVolume MUST be idempotent, so the retry of a failed call goes on where that left off. ABORTED is only for
    a call that is still pending.
  harm: One passing failure keeps the volume from every pod until the driver is restarted.
volumes: {data: {}}
steps:
  - pause: {at: before-publish, hold: ready}
  - createPod: {name: web, volumes: [data]}
  - await: {held: ready}
  - tamper: {pod: web, volume: data, write: mount}
  - release: ready
  - await: {pod: web, is: Ready}
