description: A generated workload, paced so that nothing races, with two nodes, a force deletion.
nodes: [node-1, node-2]
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {fsType: ext4, nodeStageSecret: creds}}
steps:
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - deletePod: {name: pod-2, force: true}
  - sleep: 5s
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - sleep: 2s
  - sleep: 100ms
  - deletePod: {name: pod-3, force: true}
  - sleep: 5s
  - createPod: {name: pod-4, volumes: [vol-1]}
  - sleep: 5s
  - deletePod: pod-4
  - sleep: 5s
  - await: {pod: pod-4, is: Gone, within: 20s}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - sleep: 12s
  - inspect: end
