description: A volume whose pod has gone still counts towards its node's attach limit while it is being detached.
upstream: https://github.com/kubernetes/kubernetes/pull/127757
driver: {maxVolumesPerNode: 1}
volumes: {data: {}, logs: {}}
unused: [4]
steps:
  - createPod: {name: a, scheduled: true, volumes: [data]}
  - await: {pod: a, is: Running}
  - fault: {call: ControllerUnpublishVolume, hold: slow}
  - fault: {call: ControllerPublishVolume, hold: slow}
  - deletePod: a
  - await: {held: slow}
  - createPod: {name: b, scheduled: true, volumes: [logs]}
  - await: {event: FailedScheduling, pod: b, contains: exceed max volume count, within: 5s}
