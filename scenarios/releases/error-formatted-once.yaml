description: A % in a driver's error is not garbled a second time in the pod's event.
upstream: https://github.com/kubernetes/kubernetes/pull/127422
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: Internal, message: "disk 100% full"}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 1s
  - expect: {event: FailedMount, pod: web, contains: "%!!(MISSING)", exactly: 0}
