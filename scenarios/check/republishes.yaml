description: With requiresRepublish, the publish is repeated at each sync of a running pod.
check:
  rule: NodePublishVolume MUST be idempotent, and MUST answer OK for a volume that is at the target already.
  harm: Mounts pile up by the minute, or the pod gets a FailedMount event at each sync.
driver: {requiresRepublish: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - await: {call: NodePublishVolume, code: OK, atLeast: 4}
  - deletePod: web
  - await: {pod: web, is: Gone}
