description: A drain moves a StatefulSet's pod, whose volume follows when the first node has let go of it.
nodes: [node-1, node-2]
steps:
  - cordon: node-2
  - createStatefulSet: {name: db, replicas: 1, volumeClaimTemplates: {data: {}}, template: {}}
  - await: {pod: db-0, is: Running, node: node-1}
  - writeFile: {pod: db-0, volume: data, path: note, content: moved}
  - uncordon: node-2
  - fault: {call: NodeUnstageVolume, hold: slow}
  - drain: node-1
  - await: {event: FailedAttachVolume, pod: db-0, contains: Multi-Attach}
  - release: slow
  - await: {pod: db-0, is: Running, node: node-2}
  - expect: {file: note, pod: db-0, volume: data, content: moved}
  - inspect: moved
