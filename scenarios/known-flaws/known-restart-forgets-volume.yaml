description: "A restarted kubelet reads only pod directories, and forgets a volume that they do not show."
seed: 0
violates: [call-order, no-leaked-mounts, no-leftover-files]
secrets: {creds: {token: not-the-real-secret}}
volumes: {vol-1: {nodePublishSecret: creds}}
steps:
  - deleteSecret: creds
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 15s
  - stopKubelet
