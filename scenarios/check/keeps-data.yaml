description: What one pod writes, the next reads, after the volume has been taken off the node in between.
check:
  rule: In CSI's life cycle a volume, and so its data, lasts until DeleteVolume.
  harm: Data vanishes whenever a pod is replaced.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: logs/today, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Ready}
  - expect: {file: logs/today, pod: reader, volume: data, content: kept}
