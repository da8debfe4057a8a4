description: A driver that requires republishing is called again at each pod sync.
driver: {attachRequired: false, requiresRepublish: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 100s
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
