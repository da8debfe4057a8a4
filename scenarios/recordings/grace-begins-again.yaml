description: A kubelet that restarts during a grace period publishes the volume again, and begins that period anew.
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
  - sleep: 8s
  - restartKubelet
  - never: {call: NodeUnpublishVolume, for: 15s}
  - await: {pod: web, is: Gone, within: 15s}
  - await: {call: NodeUnstageVolume, code: OK}
