description: A generated workload, paced so that nothing races, with a local volume, two nodes, a power cut, late registration.
driver: {attachRequired: false}
nodes: [node-1, node-2]
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {fsType: ext4, nodePublishSecret: creds}, vol-2: {accessMode: ReadWriteMany, local: Directory}}
steps:
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - deletePod: pod-3
  - sleep: 5s
  - await: {pod: pod-3, is: Gone, within: 20s}
  - createPod: {name: pod-4, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - unregisterDriver: node-2
  - sleep: 500ms
  - powerOff: node-2
  - startDriver: node-2
  - registerDriver: node-2
  - sleep: 5s
  - startKubelet: node-2
  - sleep: 5s
  - sleep: 1s
  - deletePod: pod-4
  - sleep: 5s
  - await: {pod: pod-4, is: Gone, within: 20s}
  - sleep: 12s
  - inspect: end
