description: By default fsGroup is applied only to a writable, single-node volume that names a filesystem type.
driver: {attachRequired: false}
volumes:
  typed: {fsType: ext4}
  untyped: {}
  shared: {fsType: ext4, accessMode: ReadWriteMany}
  frozen: {fsType: ext4}
steps:
  - createPod: {name: web, fsGroup: 2000, volumes: [typed, untyped, shared, {name: frozen, readOnly: true}]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: typed, path: logs/today, content: line}
  - expect: {file: logs/today, pod: web, volume: typed, group: 2000}
  - expect: {file: ., pod: web, volume: untyped, group: 0}
  - expect: {file: ., pod: web, volume: shared, group: 0}
  - expect: {file: ., pod: web, volume: frozen, group: 0}
