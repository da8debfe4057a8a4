description: What one pod writes, the next reads, after the volume has been taken off the node in between.
check:
  rule: Only DeleteVolume may destroy a volume's data.
  harm: Data vanishes whenever a pod is replaced.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: logs/today, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 1m
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Running}
  - expect: {file: logs/today, pod: reader, volume: data, content: kept}
