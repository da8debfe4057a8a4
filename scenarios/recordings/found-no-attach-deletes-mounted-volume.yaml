description: The flaw no-attach-deletes-mounted-volume. The volume is deleted while it is staged.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnstageVolume, hold: slow}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - deleteClaim: data
  - await: {call: DeleteVolume}
  - sleep: 2s
  - inspect: deleted
