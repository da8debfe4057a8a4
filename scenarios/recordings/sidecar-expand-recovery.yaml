description: A request that is lowered after OutOfRange is tried at once.
driver: {expansion: Controller}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, error: OutOfRange, times: 2}
  - expandClaim: {name: data, size: 100Gi}
  - sleep: 15s
  - inspect: refused
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - inspect: grown
