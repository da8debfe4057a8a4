description: CreateVolume times out and its claim is deleted, so the volume is made again only to be deleted.
check:
  rule: A repeated CreateVolume MUST answer with the volume that the first one made. Only so can it be deleted.
  harm: A volume stays that no claim and no PV refers to.
steps:
  - fault: {call: CreateVolume, error: DeadlineExceeded, when: after, times: always}
  - createClaim: data
  - await: {call: CreateVolume, code: DeadlineExceeded}
  - deleteClaim: data
  - await: {call: CreateVolume, code: DeadlineExceeded, atLeast: 2}
  - clearFaults
  - await: {call: DeleteVolume, code: OK}
