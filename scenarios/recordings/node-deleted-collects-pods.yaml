description: The pods of a deleted Node are force-deleted after about a minute, and their volume stays attached.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deleteNode
  - never: {pod: web, is: Gone, for: 35s}
  - await: {pod: web, is: Gone, within: 55s}
  - never: {call: ControllerUnpublishVolume, for: 15s}
  - expect: {attachment: data, is: Attached}
