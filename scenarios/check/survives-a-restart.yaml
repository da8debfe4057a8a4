description: The driver restarts under a running pod, and must then take apart what its predecessor set up.
check:
  rule: >-
    NodeUnpublishVolume and NodeUnstageVolume MUST undo the set-up, even that of an earlier process. The kubelet repeats
    nothing after a driver's restart.
  harm: After each upgrade of the driver, mounts leak or pods stay Terminating.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - restartDriver
  - await: {registered: node-1}
  - deletePod: web
  - await: {pod: web, is: Gone}
