description: A snapshot that is deleted after a time-out is asked for again, so that it can be deleted.
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, error: DeadlineExceeded, when: after, times: 2}
  - createSnapshot: {name: backup, volume: data}
  - await: {event: SnapshotCreationFailed, snapshot: backup}
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
  - expect: {calls: [{call: CreateSnapshot, code: DeadlineExceeded}, {call: CreateSnapshot, code: OK}, DeleteSnapshot]}
