description: A mount outlives the deadline of NodePublishVolume, so the retry arrives while the first call is still at work.
check:
  rule: >-
    A driver SHOULD cope with overlapping calls, and MAY answer ABORTED. Real kubelets repeat a call that timed out, and
    data is at stake, so doing the work twice fails.
  harm: A slow mount ends up stacked, and the pod can never be deleted; or the pod starts before its volume is there.
volumes: {data: {}}
steps:
  - helperFault: {program: mount, call: NodePublishVolume, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - await: {event: FailedMount, pod: web}
  # The retry comes in this time. A driver may leave it unanswered, so there is nothing to await.
  - never: {call: NodeUnpublishVolume, for: 3s}
  - release: slow
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {pod: web, is: Gone}
