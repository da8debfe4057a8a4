driver: {attachRequired: false, stage: false}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - stopDriver
  - await: {logged: failed to check for STAGE_UNSTAGE_VOLUME}
  - deletePod: web
  - await: {pod: web, is: Gone}
