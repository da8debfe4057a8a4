description: A generated workload, paced so that nothing races, with slow calls.
driver: {attachRequired: false}
volumes: {vol-1: {}}
unused: [8]
steps:
  - fault: {call: NodeStageVolume, hold: gate-2}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {held: gate-2, within: 30s}
  - release: gate-2
  - deletePod: pod-3
  - sleep: 5s
  - fault: {call: ControllerUnpublishVolume, when: after, hold: gate-4}
  - createPod: {name: pod-5, volumes: [{name: vol-1, readOnly: true}]}
  - sleep: 5s
  - sleep: 10s
  - sleep: 100ms
  - sleep: 12s
  - inspect: end
