description: Under the None policy the kubelet never applies fsGroup.
driver: {attachRequired: false, fsGroupPolicy: None}
volumes: {data: {fsType: ext4}}
steps:
  - createPod: {name: web, fsGroup: 2000, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {file: ., pod: web, volume: data, group: 0}
