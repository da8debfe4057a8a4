description: A size that is out of range is tried twice every five minutes, until the request is lowered.
driver: {expansion: Controller}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, error: OutOfRange, times: 4}
  - expandClaim: {name: data, size: 100Ti}
  - await: {claim: data, resize: ControllerResizeInfeasible}
  - never: {call: ControllerExpandVolume, atLeast: 3, for: 4m59s}
  - await: {call: ControllerExpandVolume, code: OutOfRange, atLeast: 4}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi, within: 1s}
