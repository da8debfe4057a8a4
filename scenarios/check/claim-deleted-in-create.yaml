description: CreateVolume times out and its claim is deleted, so the volume is made again only to be deleted.
check:
  rule: A repeated CreateVolume must name the volume that the first one made, so that it can be deleted.
  harm: A volume stays that no claim and no PV refers to.

steps:
  - fault: {call: CreateVolume, error: DeadlineExceeded, when: after, times: 2}
  - createClaim: data
  - await: {call: CreateVolume, code: DeadlineExceeded}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
