description: A vol_data.json that cannot be written stops the publish before the call.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - hostFault: {op: write, errno: EROFS, path: kubernetes.io~csi, times: 2}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, contains: failed to save volume data file, atLeast: 2}
  - expect: {call: NodePublishVolume, exactly: 0}
  - await: {pod: web, is: Running}
