description: A StatefulSet makes its second pod, and that pod's claim, only when the first is ready.
driver: {attachRequired: false, podInfoOnMount: true}
steps:
  - fault: {call: NodePublishVolume, hold: slow}
  - createStatefulSet: {name: db, replicas: 2, volumeClaimTemplates: {data: {}}, template: {}}
  - await: {held: slow}
  - never: {call: CreateVolume, atLeast: 2, for: 5s}
  - release: slow
  - await: {workload: db, is: Ready}
  - expect: {claim: data-db-1, is: Bound}
  - inspect: running
