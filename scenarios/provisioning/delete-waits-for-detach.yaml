description: A volume is not deleted while it has a VolumeAttachment.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerUnpublishVolume, error: Internal, times: 3}
  - deleteClaim: data
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {event: VolumeFailedDelete, claim: data, contains: "is still attached to node node-1"}
  - await: {calls: [{call: ControllerUnpublishVolume, code: Internal}, {call: ControllerUnpublishVolume, code: OK}, DeleteVolume]}
