description: A generated workload, paced so that nothing races, with failing calls, a kubelet kill.
driver: {attachRequired: false, fsGroupPolicy: None}
volumes: {vol-1: {fsType: ext4}}
unused: [3]
steps:
  - createPod: {name: pod-2, fsGroup: 1000, volumes: [vol-1]}
  - sleep: 5s
  - fault: {call: NodeUnpublishVolume, times: 2, error: Unavailable}
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - sleep: 5s
  - fault: {call: NodePublishVolume, times: 2, error: NotFound}
  - fault: {call: NodePublishVolume, error: DeadlineExceeded}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - createPod: {name: pod-4, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - createPod: {name: pod-6, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-6, is: Running, within: 30s}
  - sleep: 12s
  - inspect: end
