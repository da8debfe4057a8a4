seed: 0
driver: {attachRequired: false}
volumes: {vol-1: {volumeMode: Block}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - cacheFault: {kind: Node, delay: 5s}
  - expandClaim: {name: vol-1, size: 4Gi}
  - fault: {call: NodeExpandVolume, hold: gate-1}
  - deleteNode
  - sleep: 1m10s
