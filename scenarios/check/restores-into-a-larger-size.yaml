description: A snapshot is restored into a volume of twice the size.
check:
  rule: A driver may refuse a larger restore with OutOfRange. Otherwise the pod must get both the size and the data.
  harm: The claim stays Pending, or the pod gets less room than it asked for, or none of its data.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createSnapshot: {name: backup, volume: data}
  - await: {snapshot: backup, is: Ready}
  - createClaim: {name: copy, fromSnapshot: backup, size: 2Gi}
  - allowRefusal: {call: CreateVolume, volume: copy, code: OutOfRange}
  - await: {claim: copy, size: 2Gi}
  - createPod: {name: reader, volumes: [copy]}
  - await: {pod: reader, is: Ready}
  - expect: {file: note, pod: reader, volume: copy, content: first}
