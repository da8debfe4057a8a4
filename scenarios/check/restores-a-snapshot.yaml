description: A snapshot is taken, the volume changes, and the snapshot is restored.
check:
  rule: A restored volume must hold what the source held when the snapshot was taken.
  harm: A backup turns out to be empty, or to have changed with its source.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: second}
  - createClaim: {name: restored, fromSnapshot: backup}
  - await: {claim: restored, is: Bound}
  - createPod: {name: reader, volumes: [restored]}
  - await: {pod: reader, is: Running}
