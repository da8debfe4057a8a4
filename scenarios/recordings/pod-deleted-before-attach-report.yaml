description: A pod that goes while its attach is held never mounts; the attach completes and is undone.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, hold: gate}
  - createPod: {name: web, volumes: [data]}
  - await: {held: gate}
  - sleep: 2s
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 3s
  - release: gate
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 12s
  - inspect: released
