seed: 472506
driver: {attachRequired: false}
volumes: {vol-1: {accessMode: ReadWriteOncePod}}
steps:
  - createPod: {name: pod-3, volumes: [vol-1]}
  - await: {pod: pod-3, is: Running}
  - createPod: {name: pod-4, volumes: [vol-1]}
  - stopKubelet
  - startKubelet
  - restartKubelet
  - restartKubelet
  - createPod: {name: pod-8, volumes: [vol-1]}
  - sleep: 2s
  - createPod: {name: pod-9, volumes: [vol-1]}
  - sleep: 15s
  - createPod: {name: pod-10, volumes: [vol-1]}
  - sleep: 30s
  - createPod: {name: pod-11, volumes: [vol-1]}
