description: A failing republish is retried with back-off while the pod keeps running.
driver: {attachRequired: false, requiresRepublish: true}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: Internal, skip: 1, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 6}
  - sleep: 1s
  - expect: {pod: web, is: Running}
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
