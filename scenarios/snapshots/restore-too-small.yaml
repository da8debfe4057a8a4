description: A snapshot is not restored to a smaller volume. A retained one outlives its object.
volumes: {data: {size: 2Gi}}
steps:
  - createSnapshot: {name: backup, volume: data, deletionPolicy: Retain}
  - await: {snapshot: backup, is: Ready}
  - createClaim: {name: restored, fromSnapshot: backup, size: 1Gi}
  - await: {event: ProvisioningFailed, claim: restored, contains: "is less than the size"}
  - deleteClaim: restored
  - deleteSnapshot: backup
  - await: {snapshot: backup, is: Gone}
  - expect: {call: DeleteSnapshot, exactly: 0}
