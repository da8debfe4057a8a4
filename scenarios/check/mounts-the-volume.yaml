description: A pod gets its volume, can write to it, and leaves nothing behind.
check:
  rule: NodePublishVolume MUST make the volume usable at the target path, and NodeUnpublishVolume MUST undo that.
  harm: Pods cannot start, or cannot be deleted.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
