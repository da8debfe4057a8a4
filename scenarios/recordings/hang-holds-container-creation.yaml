description: The runtime hangs on a mount when it restarts a container, and the pod's deletion waits two minutes for that.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 2s
  - tamper: {volume: data, pod: web, hang: mount}
  - restartContainer: web
  - sleep: 5s
  - deletePod: web
  - never: {call: NodeUnpublishVolume, for: 110s}
  - await: {call: NodeUnpublishVolume, within: 20s}
  - expect: {event: Failed, pod: web, contains: context deadline exceeded}
  - tamper: {volume: data, pod: web, resume: mount}
  - await: {pod: web, is: Gone, within: 15s}
  - await: {call: NodeUnstageVolume, code: OK}
