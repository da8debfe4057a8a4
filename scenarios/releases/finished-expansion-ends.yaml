description: After the controller has done a whole expansion, the kubelet has no complaint.
upstream: https://github.com/kubernetes/kubernetes/pull/131868
driver: {attachRequired: false, expansion: Controller}
volumes: {data: {}}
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
  - expect: {event: VolumeResizeFailed, pod: web, exactly: 0}
