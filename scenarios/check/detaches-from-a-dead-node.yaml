description: A node dies and is marked out of service, so its volume is detached with no unpublish and no unstage.
check:
  rule: >-
    Kubernetes breaks its duty to unstage before it detaches. A driver may refuse that and loses no data, so this only
    warns.
  harm: The pod cannot move to another node until somebody detaches the volume by hand.
  warning: true
  persistent: true
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - createPod: {name: web, node: node-2, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - powerOff: node-2
  - markOutOfService: node-2
  - await: {call: ControllerUnpublishVolume, code: OK}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Ready}
