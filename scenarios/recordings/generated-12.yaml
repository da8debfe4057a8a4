description: A generated workload, paced so that nothing races, with failing calls, slow calls.
driver: {podInfoOnMount: true}
volumes: {vol-1: {accessMode: ReadOnlyMany}}
unused: [8, 9]
steps:
  - fault: {call: NodeStageVolume, hold: gate-2}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {held: gate-2, within: 30s}
  - release: gate-2
  - deletePod: pod-3
  - sleep: 5s
  - fault: {call: NodePublishVolume, skip: 2, times: 2, error: Aborted}
  - fault: {call: NodeUnstageVolume, when: after, hold: gate-4, error: Aborted}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 10s
  - sleep: 500ms
  - sleep: 12s
  - inspect: end
