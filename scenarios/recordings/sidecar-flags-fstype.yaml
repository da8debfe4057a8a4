description: The provisioner's default filesystem goes into the PV, and the attacher's only into its own call.
sidecarFlags:
  provisioner: [--default-fstype=xfs]
  attacher: [--default-fstype=ext3]
volumes: {plain: {}, typed: {fsType: ext4}, old: {handle: old-disk}}
steps:
  - createPod: {name: web, volumes: [plain, typed, old]}
  - await: {pod: web, is: Running}
