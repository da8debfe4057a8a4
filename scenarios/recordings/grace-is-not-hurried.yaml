description: A container that ignores SIGTERM keeps its volume for the whole grace period, even if the deletion is then forced.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: web
      terminationGracePeriodSeconds: 15
      volumes: [data]
      containers: [{name: app, mounts: [data], ignoresSigterm: true}]
  - await: {pod: web, is: Running}
  - sleep: 2s
  - deletePod: web
  - sleep: 3s
  - deletePod: {name: web, force: true}
  - never: {call: NodeUnpublishVolume, for: 11s}
  - await: {call: NodeUnstageVolume, code: OK, within: 7s}
  - sleep: 4s
  - inspect: released
