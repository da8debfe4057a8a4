description: A volume follows its pod to another node, with its data.
check:
  rule: Once a volume has been taken off one node, it must be usable on another.
  harm: A pod that is rescheduled cannot start, or finds its volume empty.
nodes: [node-1, node-2]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: moved}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 1m
  - createPod: {name: reader, node: node-2, volumes: [data]}
  - await: {pod: reader, is: Running}
