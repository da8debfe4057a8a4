description: A pod that is force-deleted and made again under its name reuses the staged volume.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 3s
  - fault: {call: NodeUnpublishVolume, hold: gate}
  - deletePod: {name: web, force: true}
  - await: {held: gate}
  - createPod: {name: web, volumes: [data]}
  - sleep: 4s
  - inspect: waiting
  - release: gate
  - await: {pod: web, is: Running}
  - sleep: 5s
  - inspect: running
