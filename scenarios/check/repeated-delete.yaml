description: The reply to DeleteVolume is lost, so the call is repeated.
check:
  rule: "DeleteVolume must be idempotent: for a volume that does not exist it answers OK."
  harm: The PersistentVolume stays for ever.
volumes: {data: {}}
steps:
  - fault: {call: DeleteVolume, error: DeadlineExceeded, when: after}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
