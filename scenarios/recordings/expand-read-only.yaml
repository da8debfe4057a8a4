description: A claim that is mounted read-only is not expanded, and its pod gets a warning.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - createPod: {name: web, volumes: [{name: data, readOnly: true}]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
