description: A secret that cannot be read leaves an uncertain stage uncertain, so the unstage is still sent.
driver: {attachRequired: false}
secrets: {stage: {key: Zq7-stage-9f3k}}
volumes: {data: {nodeStageSecret: stage}}
steps:
  - fault: {call: NodeStageVolume, error: Aborted, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 4}
  - deleteSecret: stage
  - await: {event: FailedMount, contains: NodeStageSecretRef}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
