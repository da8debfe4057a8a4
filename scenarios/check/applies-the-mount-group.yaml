description: A pod has an fsGroup, which the kubelet leaves to a driver with VOLUME_MOUNT_GROUP.
check:
  rule: A driver with VOLUME_MOUNT_GROUP must mount the volume with the group that the request names.
  harm: A pod with an fsGroup cannot start, or cannot write to its volume.
  persistent: true
driver: {mountGroup: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, fsGroup: 2000, volumes: [data]}
  - await: {pod: web, is: Ready}
