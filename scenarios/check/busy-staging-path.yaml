description: Something on the node holds the staging path open while the volume is unstaged.
check:
  rule: NodeUnstageVolume may answer OK only when it has undone the stage, and a failure must leave it ready for a retry.
  harm: The volume is detached while it is still mounted, which can corrupt its filesystem.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - tamper: {volume: data, open: globalmount}
  - deletePod: web
  - await: {call: NodeUnstageVolume}
  - tamper: {volume: data, close: globalmount}
  - await: {call: NodeUnstageVolume, code: OK}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Running}
