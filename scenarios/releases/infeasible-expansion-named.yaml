description: The event of a node expansion that is out of range has no colon before the driver's error.
upstream: https://github.com/kubernetes/kubernetes/pull/126108
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeExpandVolume, error: OutOfRange}
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 2s
  - expect: {event: FailedMount, pod: web, contains: failed to expand the volume rpc error}
