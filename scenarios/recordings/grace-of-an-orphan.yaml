description: A pod that was force-deleted while no kubelet ran gets no grace period, and loses its volume before it stops.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: web
      terminationGracePeriodSeconds: 60
      volumes: [data]
      containers: [{name: app, mounts: [data], ignoresSigterm: true}]
  - await: {pod: web, is: Running}
  - sleep: 2s
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  - await: {call: NodeUnstageVolume, code: OK, within: 20s}
  - sleep: 12s
  - inspect: released
