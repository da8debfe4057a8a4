description: A snapshot is not deleted while a claim is being restored from it.
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - fault: {call: CreateVolume, hold: restoring}
  - createClaim: {name: restored, fromSnapshot: backup}
  - await: {held: restoring}
  - deleteSnapshot: backup
  - await: {event: SnapshotDeletePending, snapshot: backup}
  - release: restoring
  - await: {claim: restored, is: Bound}
  - await: {snapshot: backup, is: Gone}
