description: A mount outlives the deadline of NodeStageVolume, so the retry arrives while the first call is still at work.
check:
  rule: After a time-out the kubelet repeats the call. The driver must wait or answer ABORTED, not do the work twice.
  harm: A slow mount ends up stacked, and the pod can never be deleted; or the pod starts before its volume is there.
volumes: {data: {}}
steps:
  - helperFault: {program: mount, call: NodeStageVolume, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - await: {event: FailedMount, pod: web}
  - sleep: 3s
  - release: slow
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {pod: web, is: Gone}
