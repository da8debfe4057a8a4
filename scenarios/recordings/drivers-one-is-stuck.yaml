description: A driver whose stage hangs holds up its own pods, but neither their other volumes nor other pods.
driver: {attachRequired: false}
drivers: {nfs.csilab.test: {attachRequired: false}}
classes: {nfs: {driver: nfs.csilab.test}}
volumes: {data: {}, logs: {}, files: {class: nfs}}
steps:
  - fault: {driver: nfs.csilab.test, call: NodeStageVolume, hold: stuck}
  - createPod: {name: both, volumes: [data, files]}
  - await: {held: stuck}
  - await: {call: NodePublishVolume, volume: data, code: OK}
  - createPod: {name: other, volumes: [logs]}
  - await: {pod: other, is: Running, within: 30s}
  - expect: {pod: both, is: Pending}
  - deletePod: other
  - await: {call: NodeUnstageVolume, volume: logs, code: OK, within: 30s}
  - release: stuck
  - await: {pod: both, is: Running}
