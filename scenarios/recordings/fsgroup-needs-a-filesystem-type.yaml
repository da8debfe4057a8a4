description: By default the kubelet applies an fsGroup only to a single-node volume that names its filesystem.
driver: {attachRequired: false}
volumes: {typed: {fsType: ext4}, untyped: {}, shared: {fsType: ext4, accessMode: ReadWriteMany}}
steps:
  - createPod: {name: web, fsGroup: 1000, volumes: [typed, untyped, shared]}
  - await: {pod: web, is: Running}
  - expect: {file: ., pod: web, volume: typed, group: 1000}
  - expect: {file: ., pod: web, volume: untyped, group: 0}
  - expect: {file: ., pod: web, volume: shared, group: 0}
  - inspect: running
