description: A volume that was published read-only is writable again for the next pod.
check:
  rule: "`readonly` belongs to one publish, and the next MUST make the volume usable as that one asks."
  harm: After one read-only pod, writers fail with a read-only file system.
volumes: {data: {}}
steps:
  # A blank disk cannot be formatted for a pod that only reads.
  - createPod: {name: first, volumes: [data]}
  - await: {pod: first, is: Ready}
  - deletePod: first
  - await: {pod: first, is: Gone}
  - createPod: {name: reader, volumes: [{name: data, readOnly: true}]}
  - await: {pod: reader, is: Ready}
  - deletePod: reader
  - await: {call: NodeUnpublishVolume, code: OK, atLeast: 2}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
