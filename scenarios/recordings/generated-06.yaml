description: A generated workload, paced so that nothing races, with raw block, slow calls.
driver: {attachRequired: false}
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {volumeMode: Block, nodeStageSecret: creds}, vol-2: {accessMode: ReadOnlyMany, volumeMode: Block, nodePublishSecret: creds}}
steps:
  - createPod: {name: pod-3, volumes: [vol-2]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - sleep: 500ms
  - deletePod: pod-3
  - sleep: 5s
  - await: {pod: pod-3, is: Gone, within: 20s}
  - fault: {call: NodePublishVolume, hold: gate-4}
  - createPod: {name: pod-5, volumes: [vol-2]}
  - sleep: 5s
  - await: {held: gate-4, within: 30s}
  - sleep: 12s
  - inspect: end
