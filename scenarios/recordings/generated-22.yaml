description: A generated workload, paced so that nothing races, with a kubelet kill, a driver kill, a force deletion.
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {nodeStageSecret: creds, nodePublishSecret: creds}}
steps:
  - createPod: {name: pod-2, fsGroup: 1000, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - stopKubelet
  - createPod: {name: pod-3, fsGroup: 1000, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 10s
  - stopDriver
  - deletePod: pod-3
  - sleep: 5s
  - deletePod: {name: pod-2, force: true}
  - sleep: 5s
  - sleep: 12s
  - inspect: end
