description: An unpublish that cannot unmount must not go on to remove what is at the target.
check:
  rule: In CSI's life cycle a volume, and so its data, lasts until DeleteVolume.
  harm: A failed unmount followed by a recursive removal empties the volume.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - tamper: {pod: web, volume: data, open: mount}
  - deletePod: web
  - await: {call: NodeUnpublishVolume}
  - tamper: {pod: web, volume: data, close: mount}
  - await: {pod: web, is: Gone}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Ready}
