description: A claim that waits for a consumer prefers the zone of that pod's node.
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {data: {class: late}}
steps:
  - never: {call: CreateVolume, for: 3s}
  - createPod: {name: web, node: node-2, volumes: [data]}
  - await: {pod: web, is: Running}
  - createPod: {name: far, node: node-1, volumes: [data]}
  - await: {event: FailedMount, pod: far, contains: NodeAffinity check failed}
