description: A volume's FUSE daemon is cut off under a running pod, and the pod is then deleted.
check:
  rule: >-
    NodeUnpublishVolume and NodeUnstageVolume MUST undo the set-up. A path on which stat fails with ENOTCONN is still a
    mount, and can be unmounted.
  harm: After a FUSE daemon has crashed, its pod stays Terminating for ever.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - skipUnless: {pod: web, volume: data, filesystem: [fuse]}
  - crashFilesystem: {pod: web, volume: data}
  - deletePod: web
  - await: {pod: web, is: Gone}
