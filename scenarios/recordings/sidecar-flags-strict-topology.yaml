description: With strict topology only the selected node's zone is requisite. Without immediate topology a claim with no node has none.
sidecarFlags: {provisioner: [--strict-topology, --immediate-topology=false, --feature-gates=Topology=true]}
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes:
  now: {}
  now-in-b: {allowedTopologies: [{topology.mock.csilab.test/zone: b}]}
  late: {volumeBindingMode: WaitForFirstConsumer}
  late-in-a: {volumeBindingMode: WaitForFirstConsumer, allowedTopologies: [{topology.mock.csilab.test/zone: a}]}
volumes: {data: {class: late}, far: {class: late-in-a}}
steps:
  - createPod: {name: web, node: node-2, volumes: [data]}
  - await: {pod: web, is: Running}
  - createClaim: {name: anywhere, class: now}
  - createClaim: {name: confined, class: now-in-b}
  - await: {claim: anywhere, is: Bound}
  - await: {claim: confined, is: Bound}
  - createPod: {name: lost, node: node-2, volumes: [far]}
  - await: {event: ProvisioningFailed, claim: far, contains: is not in allowed topologies}
