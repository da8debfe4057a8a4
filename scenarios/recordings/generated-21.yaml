description: A generated workload, paced so that nothing races, with failing calls, a kubelet kill, a driver kill.
driver: {stage: false, podInfoOnMount: true}
volumes: {vol-1: {accessMode: ReadWriteMany, mountOptions: [noatime]}, vol-2: {accessMode: ReadWriteOncePod, fsType: ext4}, vol-3: {fsType: ext4, mountOptions: [noatime]}}
unused: [15]
steps:
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - createPod: {name: pod-4, volumes: [vol-3]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - sleep: 500ms
  - stopKubelet
  - stopDriver
  - deletePod: pod-4
  - sleep: 5s
  - fault: {call: NodePublishVolume, when: after, error: Unavailable}
  - startKubelet
  - sleep: 5s
  - sleep: 12s
  - inspect: end
