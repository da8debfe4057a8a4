description: A local device needs no attach, but must be mounted once for the node before a pod can bind it.
upstream: https://github.com/kubernetes/kubernetes/issues/64781
volumes: {data: {local: Device}}
steps:
  # Under the switch the device node itself is bound on a directory, and the pod stays Pending.
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running, within: 30s}
  - expect: {event: FailedMount, exactly: 0}
  - expect: {path: ., volume: data, is: Mounted}
