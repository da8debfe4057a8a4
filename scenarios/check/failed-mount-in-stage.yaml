description: The driver's mount program fails once during NodeStageVolume.
check:
  rule: >-
    The driver MUST make the volume usable as asked, or answer with an error. The call may then be retried, and goes on
    where it left off.
  harm: One failed mount gives the pod an empty directory, or keeps it from ever starting.
volumes: {data: {}}
steps:
  - helperFault: {program: mount, call: NodeStageVolume, exit: 32}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
