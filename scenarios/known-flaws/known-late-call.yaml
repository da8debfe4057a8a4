description: "A call that its caller gave up on takes effect after Kubernetes has moved on."
seed: 0
violates: [call-order, no-leaked-mounts, no-leftover-files]
volumes: {vol-1: {volumeMode: Block}}
steps:
  - fault: {call: NodePublishVolume, delay: 2m30s}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 30s
  - deletePod: pod-1
  - createPod: {name: pod-2, volumes: [vol-1]}
  - await: {call: NodePublishVolume, code: OK, atLeast: 2, within: 3m}
