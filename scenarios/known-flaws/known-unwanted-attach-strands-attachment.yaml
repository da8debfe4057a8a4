description: An attach ends after the CSIDriver object has stopped requiring it. The controller does not note it, and never detaches.
upstream: https://github.com/kubernetes/kubernetes/issues/129572
violates: [no-leaked-volumes]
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
  - deletePod: web
