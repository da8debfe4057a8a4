description: A kubelet that starts makes its deleted Node again in time, and its pod keeps the volume.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deleteNode
  - sleep: 3s
  - startKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - never: {call: NodeUnpublishVolume, for: 10s}
  - deletePod: web
  - await: {call: NodeUnstageVolume, code: OK}
