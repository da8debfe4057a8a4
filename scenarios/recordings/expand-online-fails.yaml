description: A failed online expansion is retried with back-off while the pod runs.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - fault: {call: NodeExpandVolume, error: Unavailable, times: 4}
  - expandClaim: {name: data, size: 2Gi}
  - await: {call: NodeExpandVolume, atLeast: 4}
  - sleep: 1s
  - inspect: failing
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
