description: A released volume is not deleted while it is attached.
driver: {stage: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, hold: slow}
  - deletePod: web
  - await: {held: slow}
  - deleteClaim: data
  - never: {call: DeleteVolume, for: 5s}
  - release: slow
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
