description: A generated workload, paced so that nothing races, with late registration.
driver: {attachRequired: false, registered: false}
volumes: {vol-1: {accessMode: ReadOnlyMany}}
steps:
  - registerDriver: node-1
  - sleep: 5s
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - sleep: 500ms
  - writeFile: {pod: pod-2, volume: vol-1, path: notes, content: text-3}
  - writeFile: {pod: pod-2, volume: vol-1, path: notes, content: text-4}
  - writeFile: {pod: pod-2, volume: vol-1, path: notes, content: text-5}
  - deletePod: pod-2
  - sleep: 5s
  - createPod: {name: pod-6, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-6, is: Running, within: 30s}
  - unregisterDriver
  - sleep: 12s
  - inspect: end
