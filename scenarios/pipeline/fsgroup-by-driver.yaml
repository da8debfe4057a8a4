description: A driver with VOLUME_MOUNT_GROUP is given the group, whatever the policy.
driver: {attachRequired: false, fsGroupPolicy: None, mountGroup: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, fsGroup: 2000, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {file: ., pod: web, volume: data, group: 2000}
