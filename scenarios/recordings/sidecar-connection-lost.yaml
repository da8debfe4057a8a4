description: A sidecar that loses its connection exits, and so forgets a deleted claim.
violates: [no-leaked-volumes]
steps:
  - fault: {call: CreateVolume, when: after, hold: slow, disconnect: true}
  - createClaim: data
  - await: {held: slow}
  - deleteClaim: data
  - await: {claim: data, is: Gone}
  - release: slow
  - never: {call: CreateVolume, atLeast: 2, for: 15s}
