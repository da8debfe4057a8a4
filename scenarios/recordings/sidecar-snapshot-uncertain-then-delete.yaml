description: After an uncertain error a deleted snapshot is still taken, and then deleted.
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, error: Aborted, times: 3}
  - createSnapshot: {name: backup, volume: data}
  - await: {call: CreateSnapshot, atLeast: 3}
  - sleep: 1s
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
