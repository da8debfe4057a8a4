description: A publish carries the pod's service-account token.
check:
  rule: The tokens in the volume context are secrets, though the field is not marked as one.
  harm: Whoever reads the driver's log can act as the pod.
  tokens: true
driver: {tokenRequests: [{audience: csilab}]}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
