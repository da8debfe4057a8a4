description: A pod follows its volume's zone, and a claim that waits for a consumer follows its pod.
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes:
  in-b: {allowedTopologies: [{topology.mock.csilab.test/zone: b}]}
  late: {volumeBindingMode: WaitForFirstConsumer}
volumes: {logs: {class: late}}
steps:
  - createClaim: {name: data, class: in-b}
  - await: {claim: data, is: Bound}
  - createPod: {name: web, scheduled: true, volumes: [data, logs]}
  - await: {pod: web, is: Running, node: node-2}
  - createPod: {name: far, scheduled: true, nodeSelector: {topology.mock.csilab.test/zone: a}, volumes: [logs]}
  - await: {event: FailedScheduling, pod: far, contains: 0/2 nodes are available}
  - never: {pod: far, is: Running, for: 5s}
