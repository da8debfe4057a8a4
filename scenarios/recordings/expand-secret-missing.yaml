description: An expansion whose secret is missing fails the mount until the secret is made.
driver: {attachRequired: false}
volumes: {data: {nodeExpandSecret: grow}}
steps:
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 4}
  - sleep: 1s
  - inspect: failing
  - createSecret: {name: grow, data: {key: s3cret-value}}
  - await: {pod: web, is: Running}
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
