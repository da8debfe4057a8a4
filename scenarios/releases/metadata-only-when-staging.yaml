description: A driver that does not stage gets no vol_data.json in the staging directory.
upstream: https://github.com/kubernetes/kubernetes/pull/131311
driver: {attachRequired: false, stage: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - inspect: running
  - expect: {path: vol_data.json, volume: data, is: Absent}
