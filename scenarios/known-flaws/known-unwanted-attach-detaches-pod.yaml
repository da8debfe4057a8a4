description: An attach ends after the CSIDriver object has stopped requiring it, and the controller undoes it under the running pod.
kubernetes: "1.36"
violates: [call-order]
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, when: after, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - sleep: 5s
  - release: slow
  - await: {pod: web, is: Running}
  - sleep: 1m
