description: Nothing is evicted while no node at all is ready.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, tolerationSeconds: 5, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - await: {node: node-1, is: NotReady}
  - never: {pod: web, is: Terminating, for: 30s}
