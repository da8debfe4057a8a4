description: A clone names its source, which is kept until the clone is bound.
volumes: {data: {}}
steps:
  - fault: {call: CreateVolume, hold: slow}
  - createClaim: {name: copy, cloneOf: data}
  - await: {held: slow}
  - deleteClaim: data
  - never: {claim: data, is: Gone, for: 3s}
  - release: slow
  - await: {claim: copy, is: Bound}
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
