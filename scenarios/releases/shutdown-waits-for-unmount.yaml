description: A slow unpublish is finished before a graceful shutdown cuts the power.
upstream: https://github.com/kubernetes/kubernetes/pull/125070
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnpublishVolume, delay: 10s}
  - shutDown: node-1
  - inspect: down
  - expect: {call: NodeUnpublishVolume, code: OK}
