description: The controller says that a shared volume needs no expansion on the node, and the kubelet sends none.
upstream: https://github.com/kubernetes/kubernetes/pull/131907
driver: {attachRequired: false}
volumes: {data: {accessMode: ReadWriteMany}}
steps:
  - fault: {call: ControllerExpandVolume, rewrite: {node_expansion_required: false}}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 3s
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - sleep: 1s
  # The pod's next sync finds the volume grown.
  - restartContainer: web
  - sleep: 5s
  - expect: {call: NodeExpandVolume, exactly: 0}
