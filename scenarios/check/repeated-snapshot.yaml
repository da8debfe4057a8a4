description: The reply to CreateSnapshot is lost, so the call is repeated.
check:
  rule: CreateSnapshot MUST be idempotent, and MUST answer the same request with the same snapshot.
  harm: Each time-out, and each poll for readiness, leaves a snapshot that somebody pays for.
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, error: DeadlineExceeded, when: after}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
