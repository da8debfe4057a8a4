description: A force-deleted pod's container is stopped before its volume is taken apart.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 3s
  - deletePod: {name: web, force: true}
  - sleep: 8s
  - inspect: released
