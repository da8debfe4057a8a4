description: A % in a driver's error reaches the pod's event as it is.
upstream: https://github.com/kubernetes/kubernetes/pull/137456
kubernetes: "1.36"
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: Internal, message: "disk 100% full"}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 1s
  - expect: {event: FailedMount, pod: web, contains: "disk 100% full"}
