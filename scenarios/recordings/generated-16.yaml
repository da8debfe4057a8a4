description: A generated workload, paced so that nothing races, with slow calls, a kubelet kill.
driver: {attachRequired: false, fsGroupPolicy: None}
volumes: {vol-1: {}, vol-2: {}}
steps:
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - createPod: {name: pod-3, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - sleep: 500ms
  - createPod: {name: pod-4, fsGroup: 2000, volumes: [{name: vol-1, readOnly: true}]}
  - sleep: 5s
  - sleep: 2s
  - fault: {call: NodePublishVolume, hold: gate-5}
  - createPod: {name: pod-6, volumes: [vol-1]}
  - sleep: 5s
  - await: {held: gate-5, within: 30s}
  - sleep: 12s
  - inspect: end
