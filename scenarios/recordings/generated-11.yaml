description: A generated workload, paced so that nothing races, with raw block, a power cut.
driver: {attachRequired: false, podInfoOnMount: true}
volumes: {vol-1: {volumeMode: Block}}
steps:
  - createPod: {name: pod-2, volumes: [{name: vol-1, readOnly: true}]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - deletePod: pod-2
  - sleep: 5s
  - await: {pod: pod-2, is: Gone, within: 20s}
  - powerOff
  - startDriver
  - registerDriver
  - sleep: 5s
  - startKubelet
  - sleep: 5s
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - createPod: {name: pod-4, volumes: [{name: vol-1, readOnly: true}]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 12s
  - inspect: end
