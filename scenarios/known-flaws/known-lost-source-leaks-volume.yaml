description: A clone times out, and its claim and its source are deleted before the provisioner can ask again.
violates: [no-leaked-volumes]
volumes: {data: {}}
steps:
  - fault: {call: CreateVolume, error: DeadlineExceeded, when: after, times: always}
  - createClaim: {name: copy, cloneOf: data}
  - await: {call: CreateVolume, volume: copy, code: DeadlineExceeded}
  - deleteClaim: copy
  - deleteClaim: data
  - await: {claim: data, is: Gone}
