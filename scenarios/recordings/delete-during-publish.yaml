description: A publish that ends after its pod has gone is undone.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, hold: gate}
  - createPod: {name: web, volumes: [data]}
  - await: {held: gate}
  - deletePod: {name: web, force: true}
  - sleep: 8s
  - inspect: held
  - release: gate
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
