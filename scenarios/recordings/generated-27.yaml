description: A generated workload, paced so that nothing races, with a kubelet kill.
driver: {fsGroupPolicy: None}
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {accessMode: ReadWriteOncePod, nodeStageSecret: creds}, vol-2: {}, vol-3: {fsType: ext4, nodeStageSecret: creds, nodePublishSecret: creds}}
steps:
  - stopKubelet
  - createPod: {name: pod-4, volumes: [{name: vol-2, readOnly: true, subPath: dir}]}
  - sleep: 5s
  - sleep: 10s
  - deletePod: pod-4
  - sleep: 5s
  - createPod: {name: pod-5, fsGroup: 2000, volumes: [vol-2]}
  - sleep: 5s
  - startKubelet
  - sleep: 5s
  - sleep: 12s
  - inspect: end
