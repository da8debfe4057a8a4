description: A volume is deleted, and then its snapshot is restored.
check:
  rule: >-
    A driver that deletes a volume must leave its snapshots usable. One that cannot must refuse with FailedPrecondition.
  harm: A backup is lost together with the volume that it was taken to protect.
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
  - deleteClaim: data
  - allowRefusal: {call: DeleteVolume, volume: data, code: FailedPrecondition}
  - createClaim: {name: copy, fromSnapshot: backup}
  - await: {claim: copy, is: Bound}
  - createPod: {name: reader, volumes: [copy]}
  - await: {pod: reader, is: Ready}
  - expect: {file: note, pod: reader, volume: copy, content: first}
