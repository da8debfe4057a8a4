description: Each node's sidecars make and delete that node's volumes and snapshots, and are down while its plugin is.
sidecarFlags: {provisioner: [--node-deployment], snapshotter: [--node-deployment]}
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {data: {class: late}, plain: {}}
steps:
  - createPod: {name: web, node: node-2, volumes: [data, plain]}
  - await: {pod: web, is: Running}
  - expect: {call: CreateVolume, node: node-2, exactly: 2}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - expect: {call: CreateSnapshot, node: node-1, exactly: 0}
  - deleteSnapshot: backup
  - await: {call: DeleteSnapshot, node: node-2, code: OK}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - stopDriver: node-2
  - deleteClaim: plain
  - never: {call: DeleteVolume, for: 5s}
  - startDriver: node-2
  - await: {call: DeleteVolume, node: node-2, code: OK}
  - never: {call: DeleteVolume, node: node-1, for: 2s}
