description: The controller is asked about a snapshot.
check:
  rule: A driver with GET_SNAPSHOT must implement GetSnapshot. Snapshots are taken and restored without it.
  harm: A caller that trusts the capability cannot learn a snapshot's state.
  warning: true
  persistent: true
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - callDriver: {call: GetSnapshot, snapshot: backup}
