description: The reply to DeleteVolume is lost, so the call is repeated.
check:
  rule: DeleteVolume MUST be idempotent, and MUST answer OK for a volume that does not exist.
  harm: The PersistentVolume stays for ever.
volumes: {data: {}}
steps:
  - fault: {call: DeleteVolume, error: DeadlineExceeded, when: after}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
