description: A local volume cannot be mounted on another node.
nodes: [node-1, node-2]
volumes: {data: {local: Directory}}
steps:
  - createPod: {name: web, node: node-2, volumes: [data]}
  - await: {event: FailedMount, atLeast: 3}
  - inspect: waiting
