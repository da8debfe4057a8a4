description: A publish carries the pod's service-account token.
check:
  rule: >-
    A driver SHOULD NOT log sensitive data. Real kubelets put tokens in the volume context of a driver that asks for
    them, and the pod's data is at stake, so this fails.
  harm: Whoever reads the driver's log can act as the pod.
  tokens: true
driver: {tokenRequests: [{audience: csilab}]}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
