description: A volume is cloned, and the clone is written to.
check:
  rule: A clone must start with its source's data, and be a volume of its own.
  harm: The clone is empty, or writes to it change the original.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - createClaim: {name: copy, cloneOf: data}
  - await: {claim: copy, is: Bound}
  - createPod: {name: other, volumes: [copy]}
  - await: {pod: other, is: Running}
  - writeFile: {pod: other, volume: copy, path: note, content: second}
