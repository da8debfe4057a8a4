description: The second mount, which is the publish, fails once. The retry repeats only the publish.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - hostFault: {op: mount, errno: ENOMEM, skip: 1}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {event: FailedMount, contains: cannot allocate memory, exactly: 1}
  - expect: {call: NodeStageVolume, exactly: 1}
