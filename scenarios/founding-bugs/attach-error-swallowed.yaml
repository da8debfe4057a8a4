description: A failed attach reaches the pod as FailedAttachVolume, and is never announced as a success.
upstream: https://github.com/kubernetes/kubernetes/issues/63300
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: Internal, message: no free slot, times: always}
  - createPod: {name: web, volumes: [data]}
  - sleep: 30s
  # Under the switch the pod hears of a success, and the real error comes later as FailedMount.
  - expect: {event: SuccessfulAttachVolume, exactly: 0}
  - expect: {event: FailedAttachVolume, pod: web, contains: no free slot}
  - expect: {event: FailedMount, exactly: 0}
