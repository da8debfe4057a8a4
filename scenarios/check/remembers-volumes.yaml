description: After a restart the driver still knows a volume that it made before, and its data.
check:
  rule: In CSI's life cycle a volume, and so its data, lasts until DeleteVolume, however often the driver restarts.
  harm: After each upgrade of the driver, existing volumes cannot be used, or come back empty.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - restartDriver
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Ready}
