description: A container that ignores SIGTERM is killed soon after its pod is force-deleted, and its volume is unpublished.
upstream: https://github.com/kubernetes/kubernetes/pull/124063
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: web
      terminationGracePeriodSeconds: 30
      volumes: [data]
      containers: [{name: app, mounts: [data], ignoresSigterm: true}]
  - await: {pod: web, is: Running}
  - sleep: 2s
  - deletePod: {name: web, force: true}
  - never: {call: NodeUnpublishVolume, for: 1500ms}
  - await: {call: NodeUnstageVolume, code: OK, within: 10s}
