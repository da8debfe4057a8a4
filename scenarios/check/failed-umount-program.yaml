description: The driver's umount program fails once while it unpublishes.
check:
  rule: NodeUnpublishVolume may answer OK only when the target is gone, and a failure must leave it ready for a retry.
  harm: One failed unmount leaks the mount, or keeps the pod Terminating for ever.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - helperFault: {program: umount, call: NodeUnpublishVolume, exit: 32}
  - deletePod: web
  - await: {pod: web, is: Gone}
