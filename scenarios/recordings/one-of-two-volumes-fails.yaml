description: A pod's volumes are set up independently; the one that was mounted is taken apart when the pod goes.
driver: {attachRequired: false}
volumes: {good: {}, bad: {}}
steps:
  - fault: {call: NodeStageVolume, volume: bad, error: Internal, times: always}
  - createPod: {name: web, volumes: [good, bad]}
  - await: {call: NodeStageVolume, volume: bad, atLeast: 5}
  - sleep: 1s
  - inspect: failing
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
