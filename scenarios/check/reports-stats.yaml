description: The kubelet asks for a mounted volume's usage.
check:
  rule: NodeGetVolumeStats must work from the target path alone; the kubelet sends no staging path.
  harm: The volume has no metrics, so nobody is warned before it is full.
driver: {stats: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - await: {call: NodeGetVolumeStats, code: OK, within: 5m}
