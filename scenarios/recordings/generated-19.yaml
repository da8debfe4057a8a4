description: A generated workload, paced so that nothing races, with failing calls, a kubelet kill, a driver kill, late registration.
driver: {attachRequired: false, stage: false}
volumes: {vol-1: {mountOptions: [noatime]}, vol-2: {accessMode: ReadOnlyMany, fsType: ext4}}
unused: [16]
steps:
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - stopDriver
  - createPod: {name: pod-4, volumes: [{name: vol-1, subPath: dir}, {name: vol-2, readOnly: true}]}
  - sleep: 5s
  - sleep: 10s
  - unregisterDriver
  - stopKubelet
  - fault: {call: ControllerPublishVolume, times: 2, when: after, error: Internal}
  - sleep: 12s
  - inspect: end
