description: Under the retention policy Delete, a claim goes with a pod that is scaled away, and the rest with the set.
driver: {attachRequired: false}
steps:
  - createStatefulSet:
      {name: db, replicas: 2, whenScaled: Delete, whenDeleted: Delete, volumeClaimTemplates: {data: {}}, template: {}}
  - await: {workload: db, is: Ready}
  - scale: {name: db, replicas: 1}
  - await: {claim: data-db-1, is: Gone}
  - await: {call: DeleteVolume, volume: data-db-1, code: OK}
  - expect: {claim: data-db-0, is: Bound}
  - deleteWorkload: db
  - await: {claim: data-db-0, is: Gone}
  - await: {call: DeleteVolume, volume: data-db-0, code: OK}
