description: Makes each call that a driver file has a setting for.
check: {rule: Serve every call., harm: A step fails.}
attributesClasses: {fast: {tier: gold}}
volumes: {data: {accessMode: ReadWriteMany}}
steps:
  - createPod: {name: web, volumes: [data, {name: scratch, inline: {}}]}
  - await: {pod: web, is: Running}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - modifyClaim: {name: data, attributesClass: fast}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi, attributesClass: fast}
