description: A generated workload, paced so that nothing races, with a lost secret.
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {nodeStageSecret: creds, nodePublishSecret: creds}, vol-2: {accessMode: ReadWriteOncePod, nodeStageSecret: creds, nodePublishSecret: creds}}
steps:
  - deleteSecret: creds
  - createSecret: {name: creds, data: {token: hunter2}}
  - createPod: {name: pod-3, fsGroup: 1000, volumes: [vol-2]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - deleteSecret: creds
  - deleteSecret: creds
  - sleep: 1s
  - deletePod: pod-3
  - sleep: 5s
  - await: {pod: pod-3, is: Gone, within: 20s}
  - createPod: {name: pod-4, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - sleep: 10s
  - deleteSecret: creds
  - deletePod: pod-4
  - sleep: 5s
  - sleep: 100ms
  - createSecret: {name: creds, data: {token: hunter2}}
  - createPod: {name: pod-5, volumes: [vol-2]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - sleep: 12s
  - inspect: end
