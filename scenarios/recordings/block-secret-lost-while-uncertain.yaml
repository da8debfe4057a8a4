description: What a secret that cannot be read does to an uncertain stage and an uncertain publish of a raw block volume.
driver: {attachRequired: false}
secrets: {stage: {key: Zq7-stage-9f3k}, publish: {key: Xw4-publish-2m8c}}
volumes: {one: {volumeMode: Block, nodeStageSecret: stage}, two: {volumeMode: Block, nodePublishSecret: publish}}
steps:
  - fault: {call: NodeStageVolume, volume: one, error: Aborted, when: after, times: always}
  - fault: {call: NodePublishVolume, volume: two, error: Aborted, when: after, times: always}
  - createPod: {name: web, volumes: [one, two]}
  - await: {call: NodeStageVolume, volume: one, atLeast: 4}
  - sleep: 1s
  - deleteSecret: stage
  - deleteSecret: publish
  - await: {event: FailedMapVolume, contains: SecretRef, atLeast: 2}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
