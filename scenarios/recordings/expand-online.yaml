description: A mounted volume is expanded at its pod's next sync, with the expansion's own secret.
driver: {attachRequired: false}
secrets: {grow: {key: s3cret-value}}
volumes: {data: {fsType: ext4, nodeExpandSecret: grow}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - inspect: pending
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
