description: An unstage fails for more than six minutes on a ready node, and the volume stays attached.
upstream: https://github.com/kubernetes/kubernetes/issues/106710
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 5s
  - fault: {call: NodeUnstageVolume, error: Internal, times: always}
  - deletePod: web
  # Under the switch the controller stops waiting, and detaches the staged volume.
  - sleep: 6m15s
  - inspect: waiting
