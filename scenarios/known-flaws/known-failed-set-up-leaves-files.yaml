description: "What a failed set-up does not remove at once is never removed."
seed: 0
violates: [no-leftover-files]
secrets: {creds: {token: not-the-real-secret}}
volumes: {vol-1: {volumeMode: Block, nodeStageSecret: creds}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - deleteSecret: creds
  - sleep: 15s
