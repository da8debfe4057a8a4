description: A restarted snapshotter repeats the call that was under way, and the source claim is kept until it is done.
volumes: {data: {}}
steps:
  - fault: {call: CreateSnapshot, when: after, hold: taken}
  - createSnapshot: {name: backup, volume: data}
  - await: {held: taken}
  - stopSidecar: snapshotter
  - deleteClaim: data
  - never: {claim: data, is: Gone, for: 1m}
  - startSidecar: snapshotter
  - await: {snapshot: backup, is: Ready}
  - await: {claim: data, is: Gone}
