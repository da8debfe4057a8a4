description: >
  A StatefulSet's pod is evicted from a node that has lost power, and stays Terminating, since no kubelet finishes it.
  Nothing replaces it until the node is marked out of service.
nodes: [node-1, node-2]
steps:
  - cordon: node-2
  - createStatefulSet: {name: db, volumeClaimTemplates: {data: {}}}
  - await: {pod: db-0, is: Running, node: node-1}
  - writeFile: {pod: db-0, volume: data, path: table, content: rows}
  - uncordon: node-2
  - powerOff: node-1
  - await: {pod: db-0, is: Terminating}
  - never: {pod: db-0, is: Gone, for: 15m}
  - markOutOfService: node-1
  - await: {pod: db-0, is: Running, node: node-2}
  - expect: {file: table, pod: db-0, volume: data, content: rows}
