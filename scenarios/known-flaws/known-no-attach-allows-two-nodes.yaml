description: A single-node volume whose driver needs no attach is mounted on two nodes at once.
violates: [single-node]
nodes: [node-1, node-2]
driver: {attachRequired: false}
volumes: {data: {accessMode: ReadWriteOnce}}
steps:
  - createPod: {name: first, node: node-1, volumes: [data]}
  - createPod: {name: second, node: node-2, volumes: [data]}
  - await: {pod: first, is: Running}
  - await: {pod: second, is: Running}
