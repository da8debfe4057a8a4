description: A pod that is deleted while its stage is under way is still published, then taken apart.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, hold: gate}
  - createPod: {name: web, volumes: [data]}
  - await: {held: gate}
  - deletePod: web
  - sleep: 8s
  - inspect: held
  - release: gate
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
