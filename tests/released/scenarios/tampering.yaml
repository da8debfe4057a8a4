description: Every way to tamper.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {volume: data, pod: web, node: node-1, write: stray, content: text}
  - expect: {path: stray, is: Present, volume: data, pod: web}
  - tamper: {volume: data, pod: web, remove: stray}
  - tamper: {volume: data, mkdir: globalmount/folder}
  - tamper: {volume: data, addReference: globalmount}
  - tamper: {volume: data, dropReference: globalmount}
  - tamper: {volume: data, pod: web, open: mount}
  - tamper: {volume: data, pod: web, close: mount}
  - tamper: {volume: data, pod: web, unmount: mount}
  - expect: {mounts: 1}
  - tamper: {volume: data, stale: globalmount, errno: EIO}
