description: A restarted controller counts the six minutes from the beginning.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - deletePod: {name: web, force: true}
  - sleep: 5m
  - restartController
  - never: {call: ControllerUnpublishVolume, for: 6m}
  - await: {call: ControllerUnpublishVolume, within: 10s}
