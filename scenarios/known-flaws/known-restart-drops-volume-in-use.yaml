description: A restarted kubelet stops reporting a mounted volume that a refused detach took off the Node, so it is detached.
seed: 0
violates: [call-order]
volumes: {vol-1: {}}
steps:
  - cacheFault: {kind: Node, by: controller, delay: 20s}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - stopKubelet
  - deletePod: {name: pod-1, force: true}
  - await: {logged: volume is still in use by node}
  - fault: {call: NodeUnpublishVolume, hold: slow}
  - startKubelet
  - await: {held: slow}
  - await: {call: ControllerUnpublishVolume}
