description: A generated workload, paced so that nothing races, with a kubelet kill, a power cut.
driver: {attachRequired: false}
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - writeFile: {pod: pod-2, volume: vol-1, path: notes, content: text-3}
  - deletePod: pod-2
  - sleep: 5s
  - await: {pod: pod-2, is: Gone, within: 20s}
  - powerOff
  - startDriver
  - registerDriver
  - sleep: 5s
  - startKubelet
  - sleep: 5s
  - sleep: 100ms
  - createPod: {name: pod-4, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - deletePod: pod-4
  - sleep: 5s
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - sleep: 12s
  - inspect: end
