description: Six minutes after its pod has gone, a volume is detached from a node that is not ready, though it is still mounted there.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - stopKubelet
  - deletePod: {name: web, force: true}
  - sleep: 1s
  - createPod: {name: next, node: node-2, volumes: [data]}
  - await: {node: node-1, is: NotReady}
  - sleep: 4m30s
  - expect: {call: ControllerUnpublishVolume, exactly: 0}
  - await: {call: ControllerUnpublishVolume, within: 1m}
  - await: {pod: next, is: Running}
  - inspect: forced
  - startKubelet
  - sleep: 25s
  - inspect: returned
