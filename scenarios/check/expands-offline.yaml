description: A volume is expanded while no pod uses it, and mounted again.
check:
  rule: >-
    An expanded volume MUST have at least the size that was asked for. CSI lets a node refuse to expand a mounted
    volume, so that only warns.
  harm: The claim shows a size that the pod does not get, or the pod never starts again.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, volumeSize: 2Gi}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Ready}
  - expect: {file: note, pod: next, volume: data, content: first}
  - await: {claim: data, size: 2Gi, warning: true}
