description: A generated workload, paced so that nothing races, with a driver kill.
driver: {attachRequired: false}
volumes: {vol-1: {accessMode: ReadWriteMany, mountOptions: [noatime]}}
steps:
  - stopDriver
  - startDriver
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - deletePod: pod-2
  - sleep: 5s
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - deletePod: pod-3
  - sleep: 5s
  - createPod: {name: pod-4, volumes: [vol-1]}
  - sleep: 5s
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - sleep: 12s
  - inspect: end
