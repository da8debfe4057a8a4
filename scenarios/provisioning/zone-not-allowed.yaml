description: A claim is not provisioned for a node outside its class's topologies.
driver: {zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes:
  zonal:
    volumeBindingMode: WaitForFirstConsumer
    allowedTopologies: [{topology.mock.csilab.test/zone: a}]
volumes: {data: {class: zonal}}
steps:
  - createPod: {name: web, node: node-2, volumes: [data]}
  - await: {event: ProvisioningFailed, claim: data, contains: "is not in requisite"}
  - expect: {call: CreateVolume, exactly: 0}
