description: The kubelet asks for a mounted volume's usage.
check:
  rule: >-
    A driver with GET_VOLUME_STATS MUST implement NodeGetVolumeStats. Its staging path is OPTIONAL, and the kubelet
    sends none.
  harm: The volume has no metrics, so nobody is warned before it is full.
driver: {stats: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - await: {call: NodeGetVolumeStats, code: OK}
