description: A raw block volume is expanded after its map, and again online.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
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
  - expandClaim: {name: data, size: 3Gi}
  - await: {claim: data, size: 3Gi}
  - sleep: 3s
  - inspect: grown-again
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
