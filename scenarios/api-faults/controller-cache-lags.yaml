description: A controller whose cache of nodes lags detaches that much later.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnstageVolume, hold: slow}
  - cacheFault: {kind: Node, by: controller, delay: 2m}
  - deletePod: web
  - await: {held: slow}
  - release: slow
  # The node stops reporting the volume within 11 s, but the controller hears of it two minutes later.
  - never: {call: ControllerUnpublishVolume, for: 2m}
  - await: {call: ControllerUnpublishVolume, code: OK, within: 20s}
