description: After FailedPrecondition the resizer waits until no pod uses the claim.
driver: {expansion: Controller, attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerExpandVolume, error: FailedPrecondition}
  - expandClaim: {name: data, size: 2Gi}
  - await: {event: VolumeResizeFailed, claim: data, contains: only supports offline expansion}
  - sleep: 3s
  - inspect: waiting
  - deletePod: web
  - await: {claim: data, size: 2Gi}
