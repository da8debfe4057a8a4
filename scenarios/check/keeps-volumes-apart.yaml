description: Two volumes of one pod are set up at the same time, and each holds its own files.
check:
  rule: A volume's ID MUST tell it from all others. CSI lets calls for different volumes overlap.
  harm: One workload reads or overwrites another's data.
  persistent: true
volumes: {one: {}, two: {}}
steps:
  - createPod: {name: web, volumes: [one, two]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: one, path: name, content: first}
  - writeFile: {pod: web, volume: two, path: name, content: second}
  - expect: {file: name, pod: web, volume: one, content: first}
  - expect: {file: name, pod: web, volume: two, content: second}
