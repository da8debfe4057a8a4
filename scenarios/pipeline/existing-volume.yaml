description: A volume that exists already is used without being provisioned, and outlives its claim.
volumes: {data: {handle: share-42, parameters: {server: files.example.com}}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - deletePod: web
  - deleteClaim: data
  - await: {claim: data, is: Gone}
  - never: {call: DeleteVolume, for: 1m}
  - expect: {call: CreateVolume, exactly: 0}
