description: A volume is expanded under a running pod.
check:
  rule: A driver that offers ONLINE expansion must expand a published volume without unmounting it.
  harm: The claim stays at its old size until the pod is deleted, or the pod loses its volume.
  persistent: true
driver: {onlineExpansion: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - expect: {file: note, pod: web, volume: data, content: first}
