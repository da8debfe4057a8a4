description: A failed DeleteVolume is retried after 1, 2 and 4 s.
volumes: {data: {}}
steps:
  - fault: {call: DeleteVolume, error: Internal, times: 3}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
