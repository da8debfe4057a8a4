description: A volume is deleted, and then its snapshot is looked up.
check:
  rule: A snapshot must still be listed after its volume has been deleted.
  harm: The snapshot of a volume that has gone cannot be imported.
  persistent: true
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - deleteClaim: data
  - allowRefusal: {call: DeleteVolume, volume: data, code: FailedPrecondition}
  - callDriver: {call: ListSnapshots, snapshot: backup}
