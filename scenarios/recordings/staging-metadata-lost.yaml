description: Without the staging directory's vol_data.json the unstage is skipped, and the mount leaks.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {volume: data, remove: vol_data.json}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: leaked
