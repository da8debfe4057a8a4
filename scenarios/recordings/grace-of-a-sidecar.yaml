description: A sidecar is stopped after the other containers, and gets two seconds even if they have used up the grace period.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: web
      terminationGracePeriodSeconds: 12
      volumes: [data]
      initContainers: [{name: proxy, restartPolicy: Always, ignoresSigterm: true}]
      containers: [{name: app, mounts: [data], ignoresSigterm: true}]
  - await: {pod: web, is: Ready}
  - sleep: 2s
  - deletePod: web
  - never: {call: NodeUnpublishVolume, for: 13500ms}
  - await: {call: NodeUnstageVolume, code: OK, within: 9s}
