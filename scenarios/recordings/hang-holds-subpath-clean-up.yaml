description: The kubelet hangs on a subPath bind itself, so the driver is never asked to unpublish.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - sleep: 2s
  - tamper: {volume: data, pod: web, hang: mount}
  - deletePod: web
  - never: {call: NodeUnpublishVolume, for: 10s}
  - inspect: hanging
  - tamper: {volume: data, pod: web, resume: mount}
  - await: {pod: web, is: Gone, within: 15s}
  - await: {call: NodeUnstageVolume, code: OK}
