description: A final publish error on a raw block volume removes nothing.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - fault: {call: NodePublishVolume, error: Internal, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 5}
  - sleep: 1s
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
