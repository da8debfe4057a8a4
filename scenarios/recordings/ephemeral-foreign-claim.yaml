description: A claim that has the name of a pod's generic ephemeral volume, but is not the pod's, is never used.
driver: {attachRequired: false}
volumes: {web-scratch: {}}
steps:
  - createPod: {name: web, volumes: [{name: scratch, ephemeral: {}}]}
  - await: {event: FailedMount, pod: web, contains: was not created for pod}
  - never: {call: NodeStageVolume, for: 5s}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - never: {claim: web-scratch, is: Gone, for: 3s}
