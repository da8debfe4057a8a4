description: A class's topologies are the requisite ones, and a node outside them gets nothing.
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes:
  late: {volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{topology.mock.csilab.test/zone: a}]}
  now: {allowedTopologies: [{topology.mock.csilab.test/zone: b}]}
volumes: {data: {class: late}}
steps:
  - createPod: {name: web, node: node-2, volumes: [data]}
  - await: {event: ProvisioningFailed, claim: data, contains: is not in requisite}
  - createClaim: {name: logs, class: now}
  - await: {claim: logs, is: Bound}
