description: A generic ephemeral volume is not mounted if a claim of its name exists that the pod does not own.
driver: {attachRequired: false}
volumes: {web-scratch: {}}
steps:
  - createPod: {name: web, volumes: [{name: scratch, ephemeral: {}}]}
  - await: {event: FailedMount, pod: web, contains: pod is not owner}
  - never: {call: NodeStageVolume, for: 3s}
