description: A final error on a republish removes vol_data.json if the target is not mounted.
driver: {attachRequired: false, requiresRepublish: true}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: Internal, skip: 1, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 5}
  - tamper: {pod: web, volume: data, unmount: mount}
  - await: {call: NodePublishVolume, atLeast: 6}
  - sleep: 1s
  - inspect: failing
