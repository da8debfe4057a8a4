description: Two volumes of one pod are set up at the same time, and each holds its own files.
check:
  rule: Each volume ID names a volume of its own, and calls for different volumes may overlap.
  harm: One workload reads or overwrites another's data.
  persistent: true
volumes: {one: {}, two: {}}
steps:
  - createPod: {name: web, volumes: [one, two]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: one, path: name, content: first}
  - writeFile: {pod: web, volume: two, path: name, content: second}
  - expect: {file: name, pod: web, volume: one, content: first}
  - expect: {file: name, pod: web, volume: two, content: second}
