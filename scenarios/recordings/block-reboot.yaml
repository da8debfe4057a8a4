description: After a power cut a raw block volume is staged, published and mapped again.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - inspect: powered-off
  - startDriver
  - registerDriver
  - startKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - sleep: 5s
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
