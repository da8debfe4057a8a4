description: >
  A Deployment's new pod is placed on another node, and waits for the ReadWriteOnce volume of the old pod, which waits for
  it. Only deleting the old pod ends that.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - cordon: node-2
  - createDeployment: {name: web, template: {volumes: [data]}}
  - await: {workload: web, is: Ready}
  - cordon: node-1
  - uncordon: node-2
  - rollOut: web
  - await: {event: FailedAttachVolume, pod: web-2, contains: Multi-Attach error}
  - never: {pod: web-2, is: Running, for: 10m}
  - deletePod: web-1
  - await: {workload: web, is: Ready}
