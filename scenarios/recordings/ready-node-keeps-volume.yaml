description: A node that is ready and reports a volume in use keeps it, however long.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - fault: {call: NodeUnstageVolume, error: Internal, times: always}
  - deletePod: web
  - sleep: 6m40s
  - expect: {call: ControllerUnpublishVolume, exactly: 0}
  - inspect: held
