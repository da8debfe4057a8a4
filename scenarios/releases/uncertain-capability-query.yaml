description: An uncertain stage is undone, though the retry's query for capabilities has timed out since.
upstream: https://github.com/kubernetes/kubernetes/pull/135930
kubernetes: "1.36"
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: Aborted, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 3}
  - sleep: 500ms
  - fault: {call: NodeGetCapabilities, error: DeadlineExceeded}
  - await: {call: NodeGetCapabilities, code: DeadlineExceeded}
  - sleep: 500ms
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
