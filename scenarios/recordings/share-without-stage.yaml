description: Two handles that are one share do not get in each other's way if the driver does not stage.
driver: {attachRequired: false, stage: false}
volumes: {a: {handle: export-a, share: export}, b: {handle: export-b, share: export}}
steps:
  - createPod: {name: first, volumes: [a]}
  - createPod: {name: second, volumes: [b]}
  - await: {pod: first, is: Running}
  - await: {pod: second, is: Running}
  - writeFile: {pod: first, volume: a, path: note, content: hello}
  - expect: {file: note, pod: second, volume: b, content: hello}
  - deletePod: first
  - await: {pod: first, is: Gone}
  - sleep: 3s
  - inspect: one
  - deletePod: second
  - await: {pod: second, is: Gone}
  - sleep: 3s
  - inspect: released
