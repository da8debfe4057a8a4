description: A Node is deleted while a container there still runs. Its pod is collected, and six minutes later its volume is detached.
violates: [call-order]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deleteNode
  - await: {pod: web, is: Gone}
  - await: {call: ControllerUnpublishVolume}
