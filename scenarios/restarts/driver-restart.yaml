description: A driver that restarts and registers again is not asked to stage or publish again.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - restartDriver
  - await: {registered: node-1}
  - never: {call: NodePublishVolume, atLeast: 2, for: 5m}
  - deletePod: web
  - await: {pod: web, is: Gone}
