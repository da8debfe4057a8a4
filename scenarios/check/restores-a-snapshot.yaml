description: A snapshot is taken of a volume that is not in use, the volume changes, and the snapshot is restored.
check:
  rule: >-
    CREATE_DELETE_SNAPSHOT promises that a restored volume starts with what its source held when the snapshot was cut.
  harm: A backup turns out to be empty, or to have changed with its source.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Ready}
  - writeFile: {pod: next, volume: data, path: note, content: second}
  - createClaim: {name: restored, fromSnapshot: backup}
  - await: {claim: restored, is: Bound}
  - createPod: {name: reader, volumes: [restored]}
  - await: {pod: reader, is: Ready}
