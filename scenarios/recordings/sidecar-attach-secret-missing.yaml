description: Without its secret there is no attach, and so no detach either.
volumes: {data: {controllerPublishSecret: creds}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedAttachVolume, pod: web}
  - deletePod: web
  - await: {claim: data, is: Detached}
  - expect: {call: ControllerUnpublishVolume, exactly: 0}
