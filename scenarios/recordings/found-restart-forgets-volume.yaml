description: The shrunk scenario of the flaw restart-forgets-volume, with its settling written out. The volume is detached while staged.
secrets: {creds: {token: not-the-real-secret}}
volumes: {vol-1: {nodePublishSecret: creds}}
steps:
  - deleteSecret: creds
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 15s
  - stopKubelet
  - deletePod: pod-1
  - startKubelet
  - sleep: 25s
  - inspect: leaked
