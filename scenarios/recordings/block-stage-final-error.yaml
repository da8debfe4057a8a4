description: A final stage error on a raw block volume removes its directories, and no unstage follows.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - fault: {call: NodeStageVolume, error: Internal, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 5}
  - sleep: 1s
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
