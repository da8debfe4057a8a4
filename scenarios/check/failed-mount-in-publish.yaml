description: The driver's mount program fails once during NodePublishVolume.
check:
  rule: OK must mean that the volume is mounted, and a failure must leave the driver ready for the retry.
  harm: One failed mount gives the pod an empty directory, or keeps it from ever starting.
volumes: {data: {}}
steps:
  - helperFault: {program: mount, call: NodePublishVolume, exit: 32}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
