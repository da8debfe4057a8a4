description: A claim that is deleted while it is being cloned stays until the clone is made.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - fault: {call: CreateVolume, hold: cloning}
  - createClaim: {name: copy, cloneOf: data}
  - await: {held: cloning}
  - deleteClaim: data
  - never: {claim: data, is: Gone, for: 5s}
  - release: cloning
  - await: {claim: data, is: Gone}
  - createPod: {name: reader, volumes: [copy]}
  - await: {pod: reader, is: Running}
  - expect: {file: note, pod: reader, volume: copy, content: first}
