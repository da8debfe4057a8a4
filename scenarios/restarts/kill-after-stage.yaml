description: A kubelet dies between the stage and the publish. If the pod goes meanwhile, nothing shows the next one the volume.
driver: {attachRequired: false}
volumes: {data: {}}
violates: [no-leaked-mounts, no-leftover-files]
steps:
  - pause: {at: after-stage, hold: staged}
  - createPod: {name: web, volumes: [data]}
  - await: {held: staged}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  - never: {call: NodeUnstageVolume, for: 5m}
