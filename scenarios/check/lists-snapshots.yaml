description: The snapshots of two volumes are listed by ID, by source, all at once and one to a page.
check:
  rule: >-
    A driver with LIST_SNAPSHOTS must implement ListSnapshots. The snapshotter learns from it whether an imported
    snapshot is ready.
  harm: An imported snapshot never becomes ready, so a backup cannot be restored in another cluster.
  persistent: true
volumes: {data: {}, other: {}}
steps:
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - createSnapshot: {name: second, volume: other}
  - await: {snapshot: second, is: Ready}
  - callDriver: {call: ListSnapshots, snapshot: backup}
  - callDriver: {call: ListSnapshots, snapshot: second}
  - callDriver: {call: ListSnapshots, volume: data}
  - callDriver: {call: ListSnapshots}
  - callDriver: {call: ListSnapshots, maxEntries: 1}
