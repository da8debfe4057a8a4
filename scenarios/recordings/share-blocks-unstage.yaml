description: Two handles that are one share count as references to each other, so neither is ever unstaged.
upstream: https://github.com/kubernetes/kubernetes/issues/105323
driver: {attachRequired: false}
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
  - await: {logged: still mounted by other references, volume: a}
  - deletePod: second
  - await: {pod: second, is: Gone}
  - await: {logged: still mounted by other references, volume: b}
  - never: {call: NodeUnstageVolume, for: 10s}
  - inspect: left
