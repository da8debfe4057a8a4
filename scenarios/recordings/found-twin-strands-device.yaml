description: The flaw twin-strands-device. Two raw block PVs have one handle, and the files of one stay.
driver: {attachRequired: false}
volumes: {first: {volumeMode: Block, handle: disk}, second: {volumeMode: Block, handle: disk}}
steps:
  - createPod: {name: a, volumes: [first]}
  - await: {pod: a, is: Running}
  - createPod: {name: b, volumes: [second]}
  - await: {pod: b, is: Running}
  - deletePod: a
  - await: {pod: a, is: Gone}
  - deletePod: b
  - await: {pod: b, is: Gone}
  - sleep: 15s
  - inspect: leaked
