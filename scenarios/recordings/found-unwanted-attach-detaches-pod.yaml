description: The flaw unwanted-attach-detaches-pod. The volume is detached under a running pod.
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
  - sleep: 15s
  - inspect: detached
