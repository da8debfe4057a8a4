description: The resizer repeats a failed call at once, and then backs off.
driver: {expansion: Controller}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, error: Aborted, times: 2}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - inspect: grown
