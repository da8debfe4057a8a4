description: The Multi-Attach warning names the other pod without its namespace, which they share.
nodes: [node-1, node-2]
volumes: {shop/data: {}}
steps:
  - createPod: {name: shop/a, node: node-1, volumes: [data]}
  - await: {pod: shop/a, is: Running}
  - createPod: {name: shop/b, node: node-2, volumes: [data]}
  - await: {event: FailedAttachVolume, pod: shop/b, contains: already used by pod(s) a}
