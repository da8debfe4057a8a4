description: A volume is expanded while no pod uses it, and mounted again.
check:
  rule: An expansion must give at least the size that was asked for, and keep the data.
  harm: The claim shows a size that the pod does not get, or the pod never starts again.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {mounts: 0}
  - sleep: 15s
  - expandClaim: {name: data, size: 2Gi}
  - sleep: 5s
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Running}
  - await: {claim: data, size: 2Gi}
  - expect: {file: note, pod: next, volume: data, content: first}
