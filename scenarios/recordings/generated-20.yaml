description: A generated workload, paced so that nothing races, with a driver kill.
driver: {attachRequired: false, fsGroupPolicy: File}
volumes: {vol-1: {}, vol-2: {accessMode: ReadOnlyMany}, vol-3: {}}
steps:
  - createPod: {name: pod-4, volumes: [vol-3, vol-2]}
  - sleep: 5s
  - sleep: 500ms
  - createPod: {name: pod-6, volumes: [{name: vol-3, subPath: dir}]}
  - sleep: 5s
  - stopDriver
  - startDriver
  - deletePod: pod-4
  - sleep: 5s
  - createPod: {name: pod-7, volumes: [vol-3]}
  - sleep: 5s
  - await: {pod: pod-7, is: Running, within: 30s}
  - sleep: 500ms
  - stopDriver
  - sleep: 100ms
  - writeFile: {pod: pod-6, volume: vol-3, path: notes, content: text-8}
  - startDriver
  - sleep: 12s
  - inspect: end
