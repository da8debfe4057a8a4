description: An uncertain stage of a raw block volume is undone, though its secret has gone since.
upstream: https://github.com/kubernetes/kubernetes/pull/133599
driver: {attachRequired: false}
secrets: {stage: {key: Zq7-stage-9f3k}}
volumes: {data: {volumeMode: Block, nodeStageSecret: stage}}
steps:
  - fault: {call: NodeStageVolume, error: Aborted, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 3}
  - sleep: 500ms
  - deleteSecret: stage
  - await: {event: FailedMapVolume, contains: SecretRef}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
