description: The kubelet gives up on a slow publish and unpublish after two minutes each.
driver: {attachRequired: false, stage: false}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, delay: 130s, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 15s
  - inspect: running
  - fault: {call: NodeUnpublishVolume, hold: slow, when: after}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
