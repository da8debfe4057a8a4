description: After a time-out the resizer keeps its target, though the request has been lowered.
driver: {expansion: Controller}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, error: DeadlineExceeded, times: 2}
  - expandClaim: {name: data, size: 9Gi}
  - await: {event: VolumeResizeFailed, claim: data}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 9Gi}
