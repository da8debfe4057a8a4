description: A generated workload, paced so that nothing races, with a kubelet kill.
driver: {attachRequired: false, fsGroupPolicy: None}
volumes: {vol-1: {}, vol-2: {}}
steps:
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - deletePod: pod-3
  - sleep: 5s
  - await: {pod: pod-3, is: Gone, within: 20s}
  - stopKubelet
  - createPod: {name: pod-4, volumes: [vol-1]}
  - sleep: 5s
  - startKubelet
  - sleep: 5s
  - createPod: {name: pod-5, fsGroup: 1000, volumes: [vol-2]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - sleep: 12s
  - inspect: end
