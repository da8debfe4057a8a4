description: The driver is killed in the middle of NodeStageVolume, just as it is about to mount.
check:
  rule: >-
    The call MUST be idempotent, so a retry finishes half-done work. A directory or a saved record does not prove a
    mount.
  harm: After a crash or an upgrade of the driver, the pod starts on an empty directory of the node's disk.
volumes: {data: {}}
steps:
  - helperFault: {program: mount, call: NodeStageVolume, hold: mounting}
  - createPod: {name: web, volumes: [data]}
  - await: {held: mounting}
  - restartDriver
  - await: {pod: web, is: Ready}
