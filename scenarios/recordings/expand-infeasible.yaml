description: An expansion that is out of range fails one mount, and is not tried again.
driver: {attachRequired: false, expansion: Node}
volumes: {data: {}}
steps:
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - fault: {call: NodeExpandVolume, error: OutOfRange, times: always}
  - stopSidecar: resizer
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - inspect: infeasible
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
