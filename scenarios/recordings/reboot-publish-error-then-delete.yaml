description: After a power cut a final publish error removes vol_data.json but leaves the mount uncertain, so the pod never goes.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - fault: {call: NodePublishVolume, error: Internal, times: always}
  - startDriver
  - registerDriver
  - startKubelet
  - await: {call: NodePublishVolume, atLeast: 7}
  - deletePod: web
  - sleep: 25s
  - inspect: stuck
