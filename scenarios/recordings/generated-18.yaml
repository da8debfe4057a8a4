description: A generated workload, paced so that nothing races, with slow calls.
volumes: {vol-1: {}}
unused: [5]
steps:
  - fault: {call: NodePublishVolume, when: after, hold: gate-2}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {held: gate-2, within: 30s}
  - fault: {call: NodePublishVolume, hold: gate-4}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 10s
  - createPod: {name: pod-6, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 10s
  - sleep: 12s
  - inspect: end
