description: The kubelet sends nothing when the controller has done the whole expansion.
driver: {attachRequired: false, expansion: Controller}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
  - sleep: 95s
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
