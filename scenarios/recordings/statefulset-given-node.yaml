description: A deleted pod comes back under its name, on its template's node. The set's claims outlive it.
nodes: [node-1, node-2]
driver: {attachRequired: false}
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
steps:
  - createStatefulSet: {name: db, replicas: 1, volumeClaimTemplates: {data: {class: late}}, template: {node: node-2}}
  - await: {pod: db-0, is: Running, node: node-2}
  - deletePod: db-0
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - await: {workload: db, is: Ready}
  - deleteWorkload: db
  - await: {pod: db-0, is: Gone}
  - await: {call: NodeUnstageVolume, code: OK, atLeast: 2}
  - never: {claim: data-db-0, is: Gone, for: 3s}
