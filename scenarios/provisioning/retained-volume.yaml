description: Under the reclaim policy Retain a volume outlives its claim.
classes: {keep: {reclaimPolicy: Retain}}
volumes: {data: {class: keep}, scratch: {}}
steps:
  - deleteClaim: data
  - deleteClaim: scratch
  - await: {call: DeleteVolume, volume: scratch}
  - never: {call: DeleteVolume, volume: data, for: 10m}
