description: A pod that is given its node waits there for the claim of its generic ephemeral volume.
driver: {attachRequired: false}
steps:
  - fault: {call: CreateVolume, hold: slow}
  - createPod: {name: web, volumes: [{name: scratch, ephemeral: {}}]}
  - await: {held: slow}
  - await: {event: FailedMount, pod: web, contains: PVC is not bound}
  - release: slow
  - await: {pod: web, is: Running}
  - inspect: running
