description: The flaw refused-detach-allows-two-nodes. A single-node volume is mounted on two nodes.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - fault: {call: NodeUnpublishVolume, hold: slow}
  - cacheFault: {kind: Node, by: controller, delay: 30s}
  - createPod: {name: old, volumes: [data]}
  - await: {pod: old, is: Running}
  - deletePod: old
  - createPod: {name: new, node: node-2, volumes: [data]}
  - await: {pod: new, is: Running, within: 90s}
  - expect: {mounts: 1, pod: old}
  - inspect: twice
