description: A pod is not scheduled while its claim is missing or unbound, so no kubelet hears of it.
driver: {attachRequired: false}
steps:
  - fault: {call: CreateVolume, hold: slow}
  - createPod: {name: web, scheduled: true, volumes: [data]}
  - await: {event: FailedScheduling, pod: web, contains: persistentvolumeclaim "data" not found}
  - createClaim: data
  - await: {event: FailedScheduling, pod: web, contains: unbound immediate PersistentVolumeClaims, within: 8s}
  - release: slow
  - await: {pod: web, is: Running, within: 40s}
  - expect: {event: FailedMount, exactly: 0}
