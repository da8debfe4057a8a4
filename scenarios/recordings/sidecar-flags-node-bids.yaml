description: For a claim that waits for no pod, a node that the class allows asks for its capacity and then takes it.
sidecarFlags: {provisioner: [--node-deployment, --node-deployment-base-delay=2s]}
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes: {in-b: {allowedTopologies: [{topology.mock.csilab.test/zone: b}]}}
steps:
  - createClaim: {name: data, class: in-b}
  - await: {claim: data, is: Bound, within: 15s}
  - expect: {calls: [GetCapacity, CreateVolume], node: node-2}
  - expect: {call: GetCapacity, node: node-1, exactly: 0}
