description: A generated workload, paced so that nothing races, with raw block, slow calls, late registration, a force deletion.
driver: {attachRequired: false, registered: false}
volumes: {vol-1: {}, vol-2: {volumeMode: Block}, vol-3: {volumeMode: Block}}
steps:
  - registerDriver: node-1
  - sleep: 5s
  - createPod: {name: pod-4, volumes: [{name: vol-3, readOnly: true}]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - deletePod: {name: pod-4, force: true}
  - sleep: 5s
  - unregisterDriver
  - registerDriver
  - sleep: 5s
  - createPod: {name: pod-5, fsGroup: 2000, volumes: [vol-3]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - fault: {call: NodeUnpublishVolume, when: after, hold: gate-6}
  - deletePod: pod-5
  - sleep: 5s
  - await: {held: gate-6, within: 30s}
  - sleep: 12s
  - inspect: end
