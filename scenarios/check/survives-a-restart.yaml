description: The driver restarts under a running pod, and must then take apart what its predecessor set up.
check:
  rule: The kubelet repeats nothing after a driver's restart, so the driver must find its mounts again by itself.
  harm: After each upgrade of the driver, mounts leak or pods stay Terminating.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - restartDriver
  - await: {registered: node-1}
  - deletePod: web
  - await: {pod: web, is: Gone}
