description: A StatefulSet replaces its pods from the last to the first, and a pod that cannot mount holds the update up.
driver: {attachRequired: false, stage: false}
steps:
  - createStatefulSet: {name: db, replicas: 2, volumeClaimTemplates: {data: {}}}
  - await: {workload: db, is: Ready}
  - fault: {call: NodePublishVolume, volume: data-db-1, hold: slow}
  - rollOut: db
  - await: {held: slow}
  - never: {call: NodeUnpublishVolume, volume: data-db-0, for: 6s}
  - release: slow
  - await: {call: NodePublishVolume, volume: data-db-0, code: OK, atLeast: 2}
  - await: {workload: db, is: Ready}
