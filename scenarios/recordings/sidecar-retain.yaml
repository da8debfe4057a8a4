description: A volume whose class retains it is not deleted with its claim.
classes: {keep: {reclaimPolicy: Retain}}
volumes: {data: {class: keep}}
steps:
  - deleteClaim: data
  - await: {claim: data, is: Gone}
  - never: {call: DeleteVolume, for: 20s}
