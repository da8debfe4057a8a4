description: A volume is detached from a silent node while a container there still uses it.
violates: [call-order]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - await: {call: ControllerUnpublishVolume}
