description: A kubelet dies just before an unstage. The mount leaks, until a later pod uses the volume and lets it go.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - pause: {at: before-unstage, hold: unpublished}
  - deletePod: web
  - await: {held: unpublished}
  - restartKubelet
  - never: {call: NodeUnstageVolume, for: 5m}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Running}
  - deletePod: next
  - await: {mounts: 0}
