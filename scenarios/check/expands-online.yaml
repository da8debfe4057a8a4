description: A volume is expanded under a running pod.
check:
  rule: >-
    ONLINE obliges a controller with EXPAND_VOLUME to expand a published volume. A node only MAY do so, and its refusal
    only warns.
  harm: The claim stays at its old size until the pod is deleted, or the pod loses its volume.
  persistent: true
driver: {onlineExpansion: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, volumeSize: 2Gi}
  - await: {claim: data, size: 2Gi, warning: true}
  - expect: {file: note, pod: web, volume: data, content: first}
