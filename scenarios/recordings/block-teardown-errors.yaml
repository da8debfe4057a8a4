description: Failed unpublish and unstage calls on a raw block volume are retried.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnpublishVolume, error: Internal, times: 4}
  - fault: {call: NodeUnstageVolume, error: Internal, times: 4}
  - deletePod: web
  - await: {call: NodeUnpublishVolume, atLeast: 4}
  - sleep: 2s
  - inspect: unpublish-failing
  - await: {call: NodeUnstageVolume, atLeast: 4}
  - sleep: 2s
  - inspect: unstage-failing
  - await: {call: NodeUnstageVolume, code: OK}
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
