description: A pod waits for a place below its node's attach limit, which a volume keeps until it is detached.
driver: {maxVolumesPerNode: 1}
volumes: {data: {}, logs: {}}
steps:
  - createPod: {name: a, scheduled: true, volumes: [data]}
  - await: {pod: a, is: Running}
  - createPod: {name: b, scheduled: true, volumes: [logs]}
  - await: {event: FailedScheduling, pod: b, contains: exceed max volume count}
  - fault: {call: ControllerUnpublishVolume, hold: slow}
  - deletePod: a
  - await: {held: slow}
  - never: {call: ControllerPublishVolume, volume: logs, for: 5s}
  - release: slow
  - await: {pod: b, is: Running, within: 40s}
