description: A driver that dies in the middle of a stage leaves the device uncertain, until a refused connection makes it not mounted.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, hold: gate, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {held: gate}
  - stopDriver
  - await: {event: FailedMount, atLeast: 5}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 2s
  - startDriver
  - sleep: 12s
  - inspect: leaked
