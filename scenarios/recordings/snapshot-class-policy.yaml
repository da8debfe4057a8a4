description: A snapshot class gives its driver, its parameters and its deletion policy, in any namespace.
driver: {attachRequired: false}
drivers: {nfs.csilab.test: {attachRequired: false}}
sidecarFlags: {snapshotter: [--extra-create-metadata]}
classes: {nfs: {driver: nfs.csilab.test}}
snapshotClasses:
  daily: {parameters: {tier: cold}}
  archive: {driver: nfs.csilab.test, deletionPolicy: Retain}
volumes: {shop/data: {}, files: {class: nfs}}
steps:
  - createSnapshot: {name: shop/backup, volume: shop/data, class: daily}
  - await: {snapshot: shop/backup, is: Ready}
  - createSnapshot: {name: kept, volume: files, class: archive}
  - await: {snapshot: kept, is: Ready}
  - createClaim: {name: shop/copy, fromSnapshot: shop/backup}
  - await: {claim: shop/copy, is: Bound}
  - deleteSnapshot: shop/backup
  - deleteSnapshot: kept
  - await: {snapshot: shop/backup, is: Gone}
  - await: {snapshot: kept, is: Gone}
  - expect: {call: DeleteSnapshot, exactly: 1}
