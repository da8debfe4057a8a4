description: A Deployment's pod is evicted five minutes after its node has died. It stays terminating, and keeps its volume from the next.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - cordon: node-2
  - createDeployment: {name: web, replicas: 1, template: {volumes: [data]}}
  - await: {pod: web-1, is: Running, node: node-1}
  - uncordon: node-2
  - powerOff: node-1
  - await: {node: node-1, is: NotReady}
  - never: {pod: web-1, is: Terminating, for: 295s}
  - await: {pod: web-1, is: Terminating, within: 20s}
  - await: {event: FailedAttachVolume, pod: web-2, contains: Multi-Attach}
  - never: {call: ControllerUnpublishVolume, for: 10s}
  - markOutOfService: node-1
  - await: {pod: web-2, is: Running, node: node-2, within: 60s}
