description: Under the default policy a ReadWriteOncePod volume is given to the pod's fsGroup.
upstream: https://github.com/kubernetes/kubernetes/pull/128244
driver: {attachRequired: false}
volumes: {data: {accessMode: ReadWriteOncePod, fsType: ext4}}
steps:
  - createPod: {name: web, fsGroup: 1000, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {file: ., pod: web, volume: data, group: 1000}
