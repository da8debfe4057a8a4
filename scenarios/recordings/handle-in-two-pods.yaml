description: Two PVs with one handle are staged once, with the first one's attributes, and unstaged when both pods have gone.
driver: {attachRequired: false}
volumes:
  a: {handle: export, accessMode: ReadWriteMany, parameters: {path: a}}
  b: {handle: export, accessMode: ReadWriteMany, parameters: {path: b}}
steps:
  - createPod: {name: first, volumes: [a]}
  - await: {pod: first, is: Running}
  - createPod: {name: second, volumes: [b]}
  - await: {pod: second, is: Running}
  - inspect: both
  - deletePod: first
  - await: {pod: first, is: Gone}
  - never: {call: NodeUnstageVolume, for: 4s}
  - inspect: one
  - deletePod: second
  - await: {call: NodeUnstageVolume, code: OK}
  - await: {pod: second, is: Gone}
  - sleep: 3s
  - inspect: released
