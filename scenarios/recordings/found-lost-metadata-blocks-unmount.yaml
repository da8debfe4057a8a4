description: The flaw lost-metadata-blocks-unmount, shrunk within the recorded keys, with its settling written out. The pod never goes.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - fault: {call: NodePublishVolume, times: always, error: Internal}
  - startDriver
  - registerDriver
  - startKubelet
  - await: {call: NodePublishVolume, atLeast: 7}
  - deletePod: web
  - clearFaults
  - sleep: 25s
  - inspect: stuck
