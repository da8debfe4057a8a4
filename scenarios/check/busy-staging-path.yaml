description: Something on the node holds the staging path open while the volume is unstaged.
check:
  rule: NodeUnstageVolume MUST undo the stage, or answer with an error. The kubelet then retries.
  harm: The volume is detached while it is still mounted, which can corrupt its filesystem.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - tamper: {volume: data, open: globalmount}
  - deletePod: web
  - await: {call: NodeUnstageVolume}
  - tamper: {volume: data, close: globalmount}
  - await: {call: NodeUnstageVolume, code: OK}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Ready}
