description: One driver registers late and is restarted, and the other's attacher is stopped. Neither affects the other.
drivers: {nfs.csilab.test: {attachRequired: false, registered: false}}
classes: {nfs: {driver: nfs.csilab.test}}
volumes: {data: {}, files: {class: nfs}}
steps:
  - stopSidecar: attacher
  - createPod: {name: disk, volumes: [data]}
  - createPod: {name: share, volumes: [files]}
  - await: {event: FailedMount, pod: share, contains: nfs.csilab.test not found in the list of registered, atLeast: 4}
  - registerDriver: {driver: nfs.csilab.test}
  - await: {pod: share, is: Running}
  - expect: {call: ControllerPublishVolume, exactly: 0}
  - stopDriver: {driver: nfs.csilab.test}
  - startSidecar: attacher
  - await: {pod: disk, is: Running}
  - restartDriver: {driver: nfs.csilab.test}
  - await: {registered: node-1, driver: nfs.csilab.test}
  - inspect: running
  - deletePod: share
  - await: {call: NodeUnstageVolume, volume: files, code: OK}
