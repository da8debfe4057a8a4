description: A restarted kubelet finds the attachment of a running pod's volume pending, and says so at once.
upstream: https://github.com/kubernetes/kubernetes/pull/126961
volumes: {data: {}}
steps:
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - sleep: 1s
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: true}
  - fault: {call: ControllerPublishVolume, hold: slow}
  - restartController
  - await: {held: slow}
  - startKubelet
  - await: {event: FailedMount, pod: web, contains: is not attached for volume attachment, within: 8s}
  - release: slow
  - await: {call: NodePublishVolume, atLeast: 2}
  - sleep: 3s
  # Only a kubelet that finds the volume attached as it starts goes on reporting it until it is unstaged.
  - restartKubelet
  - await: {call: NodePublishVolume, atLeast: 3}
  - sleep: 1s
