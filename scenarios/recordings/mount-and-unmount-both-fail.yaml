description: One pod's failing publish and another's failing unpublish keep resetting each other's back-off.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnpublishVolume, error: Internal, times: 6}
  - deletePod: web
  - await: {call: NodeUnpublishVolume, atLeast: 5}
  - fault: {call: NodePublishVolume, error: Internal, times: 3}
  - createPod: {name: b, volumes: [data]}
  - await: {pod: b, is: Running}
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
