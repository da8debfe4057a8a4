description: A file lies where the target should be, so the first publish fails. The kubelet removes it and tries again.
check:
  rule: The kubelet retries a failed call without limit, so a failure must release what the call took, such as a lock.
  harm: One passing failure keeps the volume from every pod until the driver is restarted.
volumes: {data: {}}
steps:
  - pause: {at: before-publish, hold: ready}
  - createPod: {name: web, volumes: [data]}
  - await: {held: ready}
  - tamper: {pod: web, volume: data, write: mount}
  - release: ready
  - await: {pod: web, is: Running}
