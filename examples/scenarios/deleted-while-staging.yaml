description: The pod is deleted while its volume is being staged. The volume is unstaged all the same.
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, hold: staging}
  - createPod: {name: web, volumes: [data]}
  - await: {held: staging}
  - deletePod: web
  - sleep: 1s
  - release: staging
  - await: {call: NodeUnstageVolume}
