description: A shared volume is expanded by the controller alone, and the kubelet does not mind that the driver cannot do so on the node.
upstream: https://github.com/kubernetes/kubernetes/pull/131495
driver: {attachRequired: false, expansion: Controller}
volumes: {data: {accessMode: ReadWriteMany}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 3s
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - sleep: 1s
  # The pod's next sync finds the volume grown.
  - restartContainer: web
  - sleep: 5s
  - inspect: grown
  - expect: {event: VolumeResizeFailed, pod: web, exactly: 0}
