description: A generated workload, paced so that nothing races, with raw block, two nodes, failing calls, a force deletion.
driver: {attachRequired: false}
nodes: [node-1, node-2]
secrets: {creds: {token: hunter2}}
volumes: {vol-1: {volumeMode: Block, nodeStageSecret: creds, nodePublishSecret: creds}, vol-2: {volumeMode: Block, nodeStageSecret: creds, nodePublishSecret: creds}}
unused: [7, 18]
steps:
  - createPod: {name: pod-3, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - deletePod: {name: pod-3, force: true}
  - sleep: 5s
  - fault: {call: NodePublishVolume, when: after, error: DeadlineExceeded}
  - fault: {call: NotifyRegistrationStatus, error: Unavailable}
  - fault: {call: NodeStageVolume, skip: 2, error: Internal}
  - createPod: {name: pod-4, node: node-2, volumes: [vol-2]}
  - sleep: 5s
  - deletePod: pod-4
  - sleep: 5s
  - createPod: {name: pod-5, node: node-2, volumes: [vol-1]}
  - sleep: 5s
  - deletePod: pod-5
  - sleep: 5s
  - await: {pod: pod-5, is: Gone, within: 20s}
  - fault: {call: NotifyRegistrationStatus, when: after, error: DeadlineExceeded}
  - createPod: {name: pod-6, volumes: [{name: vol-2, readOnly: true}]}
  - sleep: 5s
  - await: {pod: pod-6, is: Running, within: 30s}
  - sleep: 12s
  - inspect: end
