description: Told not to handle FailedPrecondition, the resizer tries again while a pod still uses the claim.
sidecarFlags: {resizer: [--handle-volume-inuse-error=false]}
driver: {expansion: Controller, attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerExpandVolume, error: FailedPrecondition}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi, within: 30s}
