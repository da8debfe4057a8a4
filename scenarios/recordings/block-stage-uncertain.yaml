description: A raw block stage whose outcome is unknown is followed by an unstage.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - fault: {call: NodeStageVolume, error: Unavailable, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 5}
  - sleep: 1s
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
