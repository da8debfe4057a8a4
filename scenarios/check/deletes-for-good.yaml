description: A volume is deleted, and then attached, staged and published again as it last was.
check:
  rule: DeleteVolume must delete a volume that is not in use. A later call that uses it must get NotFound.
  harm: Data that its owner deleted can still be read, and is still paid for.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: first}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - useDeletedVolume: data
