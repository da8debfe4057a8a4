description: A generated workload, paced so that nothing races, with a driver kill, late registration.
driver: {attachRequired: false, podInfoOnMount: true}
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {nodePublishSecret: creds}, vol-2: {accessMode: ReadOnlyMany, nodeStageSecret: creds, nodePublishSecret: creds}, vol-3: {nodeStageSecret: creds, nodePublishSecret: creds}}
steps:
  - sleep: 5s
  - createPod: {name: pod-4, volumes: [vol-2]}
  - sleep: 5s
  - stopDriver
  - unregisterDriver
  - startDriver
  - registerDriver
  - sleep: 5s
  - deletePod: pod-4
  - sleep: 5s
  - stopDriver
  - createPod: {name: pod-5, volumes: [vol-3]}
  - sleep: 5s
  - sleep: 10s
  - startDriver
  - sleep: 12s
  - inspect: end
