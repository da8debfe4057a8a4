description: A pod on a driver that does not stage leaves no vol_data.json on the node.
upstream: https://github.com/kubernetes/kubernetes/issues/65322
driver: {stage: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
  # Under the switch the file was written before the capability was known, and nothing removes it.
  - expect: {path: vol_data.json, volume: data, is: Absent}
