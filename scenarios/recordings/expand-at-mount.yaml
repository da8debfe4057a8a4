description: A volume that grew while unused is expanded after its publish, and only once.
driver: {attachRequired: false, stage: false}
volumes: {data: {}}
steps:
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
