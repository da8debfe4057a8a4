description: The driver's umount program fails once while it unpublishes.
check:
  rule: >-
    NodeUnpublishVolume MUST undo the publish and delete the target, or answer with an error. The kubelet then retries.
  harm: One failed unmount leaks the mount, or keeps the pod Terminating for ever.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - helperFault: {program: umount, call: NodeUnpublishVolume, exit: 32}
  - deletePod: web
  - await: {pod: web, is: Gone}
