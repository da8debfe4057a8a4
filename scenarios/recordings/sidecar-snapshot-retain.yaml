description: A snapshot whose policy retains it is not deleted with its object.
volumes: {data: {}}
steps:
  - createSnapshot: {name: backup, volume: data, deletionPolicy: Retain}
  - await: {snapshot: backup, is: Ready}
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
  - never: {call: DeleteSnapshot, for: 5s}
