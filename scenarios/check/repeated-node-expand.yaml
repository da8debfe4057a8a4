description: The reply to NodeExpandVolume is lost, so the publish and the expansion are repeated.
check:
  rule: NodeExpandVolume must answer OK for a volume that has the size already.
  harm: One time-out keeps the pod from ever starting.
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: NodeExpandVolume, error: DeadlineExceeded, when: after}
  - expandClaim: {name: data, size: 2Gi}
  - sleep: 5s
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - await: {claim: data, size: 2Gi}
