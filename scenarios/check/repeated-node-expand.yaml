description: The reply to NodeExpandVolume is lost, so the publish and the expansion are repeated.
check:
  rule: >-
    NodeExpandVolume SHOULD answer OK for a volume that has the size already. No data is at stake, so this only warns.
  harm: One time-out keeps the pod from ever starting.
  warning: true
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: NodeExpandVolume, error: DeadlineExceeded, when: after}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, volumeSize: 2Gi}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - await: {claim: data, size: 2Gi}
