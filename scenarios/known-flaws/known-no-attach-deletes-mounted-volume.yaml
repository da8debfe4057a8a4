description: Only an attachment makes the provisioner wait, so a volume that needs none is deleted while it is still staged.
upstream: https://github.com/kubernetes/kubernetes/issues/94108
violates: [call-order]
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnstageVolume, hold: slow}
  - deletePod: web
  - deleteClaim: data
  - await: {call: DeleteVolume}
  - expect: {mounts: 1, volume: data}
