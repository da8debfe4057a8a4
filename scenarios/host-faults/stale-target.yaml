description: A target whose server has gone (ENOTCONN) can still be unpublished.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {pod: web, volume: data, stale: mount, errno: ENOTCONN}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {mounts: 0}
