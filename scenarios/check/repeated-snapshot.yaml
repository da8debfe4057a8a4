description: The reply to CreateSnapshot is lost, so the call is repeated.
check:
  rule: "CreateSnapshot must be idempotent: the same name gives the same snapshot."
  harm: Each time-out, and each poll for readiness, leaves a snapshot that somebody pays for.
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, error: DeadlineExceeded, when: after}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
