description: A node whose kubelet is silent for 50 s is not ready. If it returns within six minutes, nothing is forced.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - never: {node: node-1, is: NotReady, for: 39s}
  - await: {node: node-1, is: NotReady, within: 20s}
  - never: {call: ControllerUnpublishVolume, for: 4m}
  - startKubelet
  - await: {node: node-1, is: Ready}
  - await: {calls: [NodeUnpublishVolume, NodeUnstageVolume, ControllerUnpublishVolume]}
