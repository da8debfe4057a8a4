description: Readiness is polled by repeating the call, with a back-off.
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, rewrite: {snapshot: {ready_to_use: false}}, times: 3}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
