description: Flags choose the names of a volume and a snapshot, and put those of the claim and the PV into the parameters.
sidecarFlags:
  provisioner: [--extra-create-metadata, --volume-name-prefix, disk, --volume-name-uuid-length=8, -v5]
  snapshotter: [-snapshot-name-prefix=copy]
  resizer: [--extra-modify-metadata]
attributesClasses: {gold: {tier: gold}}
steps:
  - createClaim: {name: data, parameters: {kind: ssd}}
  - await: {claim: data, is: Bound}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - await: {mounts: 2, volume: data}
  - inspect: running
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {claim: data, attributesClass: gold}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
