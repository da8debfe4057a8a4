description: A raw block publish whose outcome is unknown is followed by an unpublish.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - fault: {call: NodePublishVolume, error: Aborted, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 5}
  - sleep: 1s
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
