description: The shrunk scenario of the flaw late-call, with its settling written out. The device is unstaged under a late publish.
volumes: {vol-1: {volumeMode: Block}}
steps:
  - fault: {call: NodePublishVolume, delay: 150s}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 30s
  - deletePod: pod-1
  - createPod: {name: pod-2, volumes: [vol-1]}
  - await: {call: NodePublishVolume, code: OK, atLeast: 2, within: 3m}
  - sleep: 1s
  - deletePod: pod-2
  - sleep: 20s
  - inspect: leaked
