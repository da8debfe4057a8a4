description: A volume follows its pod to another node, with its data.
check:
  rule: >-
    A detach SHOULD make a volume ready for another node. Real clusters move pods, the driver file says `multiNode`, and
    data is at stake, so this fails.
  harm: A pod that is rescheduled cannot start, or finds its volume empty.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: moved}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createPod: {name: reader, node: node-2, volumes: [data]}
  - await: {pod: reader, is: Ready}
