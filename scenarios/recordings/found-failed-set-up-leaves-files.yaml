description: The shrunk scenario of the flaw failed-set-up-leaves-files, with its settling written out. A vol_data.json stays.
secrets: {creds: {token: not-the-real-secret}}
volumes: {vol-1: {volumeMode: Block, nodeStageSecret: creds}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - deleteSecret: creds
  - sleep: 15s
  - deletePod: pod-1
  - sleep: 20s
  - inspect: leaked
