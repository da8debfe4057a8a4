description: With the Topology gate off, a driver with zones is told of none.
sidecarFlags: {provisioner: [--feature-gates=Topology=false]}
driver: {attachRequired: false, zones: {node-1: a}}
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {data: {class: late}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
