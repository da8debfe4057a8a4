description: Each driver has its own attacher, so one that is stopped holds up only its own attachments.
drivers: {san.csilab.test: {}}
classes: {san: {driver: san.csilab.test}}
volumes: {data: {}, lun: {class: san}}
steps:
  - stopSidecar: {name: attacher, driver: san.csilab.test}
  - fault: {driver: san.csilab.test, call: ControllerPublishVolume, error: Internal, times: 2}
  - createPod: {name: db, volumes: [lun]}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {attachment: lun, node: node-1, is: Pending}
  - startSidecar: {name: attacher, driver: san.csilab.test}
  - await: {pod: db, is: Running}
  - inspect: running
