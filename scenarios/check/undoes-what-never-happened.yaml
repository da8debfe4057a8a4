description: A publish times out before it reaches the driver, and the pod goes, so an unpublish follows.
check:
  rule: After a time-out the kubelet cannot know what was done, and unpublishes. That must succeed even if nothing was.
  harm: The pod stays Terminating for ever.
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: DeadlineExceeded, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume}
  - deletePod: web
  - await: {pod: web, is: Gone}
