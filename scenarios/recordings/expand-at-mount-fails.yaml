description: A failed expansion fails the mount, so the publish is repeated with it.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - fault: {call: NodeExpandVolume, error: Internal, times: 4}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeExpandVolume, atLeast: 4}
  - sleep: 1s
  - inspect: failing
  - await: {pod: web, is: Running}
  - await: {claim: data, size: 2Gi}
  - sleep: 3s
  - inspect: grown
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
