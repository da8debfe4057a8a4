description: An attach ends after the CSIDriver object has stopped requiring it, and its pod has gone. It is undone.
upstream: https://github.com/kubernetes/kubernetes/pull/129664
kubernetes: "1.36"
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, when: after, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 1s
  - release: slow
  # The controller drops such a volume from its desired state once a minute.
  - sleep: 70s
  - inspect: released
