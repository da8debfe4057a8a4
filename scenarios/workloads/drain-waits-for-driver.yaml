description: A drain cannot finish while the node's driver is down, and the replacement pod waits for the volume on the other node.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - cordon: node-2
  - createDeployment: {name: web, template: {volumes: [data]}}
  - await: {workload: web, is: Ready}
  - uncordon: node-2
  - stopDriver: node-1
  - drain: node-1
  - await: {event: FailedAttachVolume, pod: web-2, contains: Multi-Attach error}
  - never: {pod: web-1, is: Gone, for: 10m}
  - startDriver: node-1
  - await: {pod: web-2, is: Running, node: node-2}
