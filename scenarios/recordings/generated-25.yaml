description: A generated workload, paced so that nothing races, with slow calls.
driver: {attachRequired: false, podInfoOnMount: true}
volumes: {vol-1: {}}
unused: [12]
steps:
  - createPod: {name: pod-2, volumes: [{name: vol-1, readOnly: true}]}
  - sleep: 5s
  - deletePod: pod-2
  - sleep: 5s
  - sleep: 100ms
  - sleep: 2s
  - fault: {call: NodeGetCapabilities, when: after, hold: gate-3}
  - createPod: {name: pod-4, fsGroup: 1000, volumes: [vol-1]}
  - sleep: 5s
  - await: {held: gate-3, within: 30s}
  - sleep: 500ms
  - fault: {call: NodePublishVolume, hold: gate-5}
  - createPod: {name: pod-6, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 10s
  - sleep: 12s
  - inspect: end
