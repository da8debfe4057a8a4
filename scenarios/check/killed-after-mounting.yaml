description: The driver is killed just after its mount program has run, before it can note that or answer.
check:
  rule: >-
    NodePublishVolume MUST be idempotent, so a retry finds the mount that is there and finishes it, read-only flag
    included.
  harm: After a crash or an upgrade of the driver, mounts are stacked, or a read-only volume is writable.
  independent: true
volumes: {data: {}}
steps:
  # A blank disk cannot be formatted for a pod that only reads.
  - createPod: {name: first, volumes: [data]}
  - await: {pod: first, is: Ready}
  - deletePod: first
  - await: {pod: first, is: Gone}
  - helperFault: {program: mount, call: NodePublishVolume, when: after, hold: mounted}
  - createPod: {name: web, volumes: [{name: data, readOnly: true}]}
  - await: {held: mounted}
  - restartDriver
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {pod: web, is: Gone}
