description: A snapshot of an XFS volume is restored, and mounted on the node where its source is mounted.
check:
  rule: >-
    A restored volume is a volume of its own, and the driver MUST make it usable as asked. XFS mounts each UUID only
    once, so a copy needs a new one, or the option nouuid.
  harm: A pod that uses a backup cannot start on the node where the original is in use.
  persistent: true
volumes: {plain: {}}
steps:
  # Only a driver that makes filesystems is asked for XFS.
  - createPod: {name: first, volumes: [plain]}
  - await: {pod: first, is: Ready}
  - skipUnless: {pod: first, volume: plain, filesystem: [ext4, ext3, xfs, btrfs]}
  - deletePod: first
  - await: {claim: plain, is: Detached}
  - createClaim: {name: data, fsType: xfs}
  - createPod: {name: web, volumes: [data]}
  - skipUnless: {pod: web, volume: data, filesystem: [xfs]}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - createClaim: {name: restored, fromSnapshot: backup, fsType: xfs}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Ready}
  - createPod: {name: reader, volumes: [restored]}
  - await: {pod: reader, is: Ready}
