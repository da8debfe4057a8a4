description: With no room for the staging directory, the driver is never called.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - hostFault: {op: mkdir, errno: ENOSPC, path: globalmount, times: 3}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, contains: no space left on device, atLeast: 3}
  - expect: {call: NodeStageVolume, exactly: 0}
  - await: {pod: web, is: Running}
