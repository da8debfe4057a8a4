description: The reply to DeleteSnapshot is lost, so the call is repeated.
check:
  rule: DeleteSnapshot MUST answer OK for a snapshot that does not exist.
  harm: The VolumeSnapshot can never be deleted, and neither can its namespace.
  persistent: true
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - fault: {call: DeleteSnapshot, error: DeadlineExceeded, when: after}
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
