description: "What a failed set-up does not remove at once is never removed."
seed: 0
violates: [no-leftover-files]
secrets: {creds: {token: not-the-real-secret}}
volumes: {vol-1: {volumeMode: Block, nodeStageSecret: creds}}
steps:
  - deleteSecret: creds
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {event: FailedMapVolume, pod: pod-1}
  - deletePod: pod-1
  - await: {pod: pod-1, is: Gone}
