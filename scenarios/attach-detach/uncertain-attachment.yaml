description: An attach that timed out may have worked, so it is undone when its pod goes.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: DeadlineExceeded, when: after, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedAttachVolume, pod: web}
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
  - expect: {call: NodeStageVolume, exactly: 0}
