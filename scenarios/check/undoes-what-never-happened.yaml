description: A publish times out before it reaches the driver, and the pod goes, so an unpublish follows.
check:
  rule: >-
    A caller that does not know how a publish ended MAY unpublish, as the kubelet does. That call MUST be idempotent, so
    it succeeds when nothing was done.
  harm: The pod stays Terminating for ever.
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: DeadlineExceeded, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume}
  - deletePod: web
  - await: {pod: web, is: Gone}
