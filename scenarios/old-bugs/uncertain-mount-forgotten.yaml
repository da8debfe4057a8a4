description: The driver stages a volume, but its answers time out and the pod is deleted. The volume is unstaged all the same.
upstream: https://github.com/kubernetes/kubernetes/issues/82190
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: DeadlineExceeded, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, atLeast: 3}
  - sleep: 500ms
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  # Under the switch no unstage is sent, and the staging mount stays.
  - inspect: released
