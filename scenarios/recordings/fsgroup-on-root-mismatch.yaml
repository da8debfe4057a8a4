description: A pod with another fsGroup takes a shared volume over, even with OnRootMismatch; one that only reads does not.
driver: {attachRequired: false, fsGroupPolicy: File}
volumes: {data: {}}
steps:
  - createPod: {name: first, fsGroup: 1000, volumes: [data]}
  - await: {pod: first, is: Running}
  - tamper: {pod: first, volume: data, write: mount/file}
  - expect: {file: file, pod: first, volume: data, group: 1000}
  - createPod: {name: second, fsGroup: 2000, fsGroupChangePolicy: OnRootMismatch, volumes: [data]}
  - await: {pod: second, is: Running}
  - expect: {file: file, pod: first, volume: data, group: 2000}
  - createPod: {name: reader, fsGroup: 3000, volumes: [{name: data, readOnly: true}]}
  - await: {pod: reader, is: Running}
  - expect: {file: file, pod: reader, volume: data, group: 2000}
  - inspect: running
