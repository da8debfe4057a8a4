description: An unstage does its work but times out. The next pod's volume is staged again before it is published.
upstream: https://github.com/kubernetes/kubernetes/issues/100182
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnstageVolume, error: DeadlineExceeded, when: after, times: always}
  - deletePod: web
  - await: {call: NodeUnstageVolume, atLeast: 3}
  - sleep: 500ms
  # Under the switch this pod gets only a publish, from a staging path with nothing on it.
  - createPod: {name: next, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 2}
  - sleep: 200ms
