description: A volume that is not in use is cloned, and the clone is written to.
check:
  rule: >-
    CLONE_VOLUME promises a new volume that starts with its source's data. Kubernetes asks that the source is not in
    use.
  harm: The clone is empty, or writes to it change the original.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createClaim: {name: copy, cloneOf: data}
  - await: {claim: copy, is: Bound}
  - createPod: {name: other, volumes: [copy]}
  - await: {pod: other, is: Ready}
  - writeFile: {pod: other, volume: copy, path: note, content: second}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Ready}
