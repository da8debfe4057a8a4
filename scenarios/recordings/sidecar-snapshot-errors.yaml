description: A failed CreateSnapshot and a failed DeleteSnapshot are retried after 1, 2 and 4 s.
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, error: Internal, times: 3}
  - fault: {call: DeleteSnapshot, error: Internal, times: 3}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - sleep: 2s
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
