description: With a selected node, ResourceExhausted hands the claim back to the scheduler.
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {data: {class: late}}
steps:
  - fault: {call: CreateVolume, error: ResourceExhausted}
  - createPod: {name: web, volumes: [data]}
  - await: {call: CreateVolume, code: ResourceExhausted}
  - never: {call: CreateVolume, atLeast: 2, for: 8s}
  - await: {pod: web, is: Running}
