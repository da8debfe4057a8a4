description: A restart forgets the back-off, and an uncertain stage with it.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: DeadlineExceeded, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 5}
  - sleep: 1s
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  - sleep: 10s
  - inspect: leaked
