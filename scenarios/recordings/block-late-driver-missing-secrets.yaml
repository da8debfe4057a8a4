description: A raw block volume waits for its driver, then for each of its secrets.
driver: {attachRequired: false, registered: false}
volumes: {data: {volumeMode: Block, nodeStageSecret: stage, nodePublishSecret: publish}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMapVolume, atLeast: 4}
  - inspect: no-driver
  - registerDriver
  - await: {event: FailedMapVolume, atLeast: 5}
  - inspect: no-stage-secret
  - createSecret: {name: stage, data: {key: Zq7-stage-9f3k}}
  - await: {event: FailedMapVolume, atLeast: 6}
  - inspect: no-publish-secret
  - createSecret: {name: publish, data: {key: Xw4-publish-2m8c}}
  - await: {pod: web, is: Running}
