description: A driver stops requiring an attach while a volume is attached. The kubelet mounts it unreported, and the controller detaches it.
violates: [call-order]
volumes: {data: {}}
steps:
  - stopKubelet
  - createPod: {name: web, volumes: [data]}
  - await: {event: SuccessfulAttachVolume}
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - startKubelet
  - await: {pod: web, is: Running}
  - await: {call: ControllerUnpublishVolume}
