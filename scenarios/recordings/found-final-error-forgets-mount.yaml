description: The shrunk scenario of the flaw final-error-forgets-mount, with its settling written out. The volume is detached while staged.
volumes: {vol-1: {}}
steps:
  - fault: {call: NodeStageVolume, times: always, when: after, error: Internal}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {call: NodeStageVolume, atLeast: 5, within: 1m}
  - deletePod: pod-1
  - clearFaults
  - sleep: 20s
  - inspect: leaked
