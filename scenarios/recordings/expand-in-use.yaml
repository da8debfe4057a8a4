description: After FailedPrecondition the kubelet expands a volume only when it next mounts it.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - fault: {call: NodeExpandVolume, error: FailedPrecondition}
  - expandClaim: {name: data, size: 2Gi}
  - await: {call: NodeExpandVolume}
  - sleep: 10s
  - inspect: refused
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
