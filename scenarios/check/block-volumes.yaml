description: A raw block volume is published as a file, again after a kubelet restart, and removed.
check:
  rule: For a block volume the driver must put a device at the target path, and delete that file when it unpublishes.
  harm: Pods with raw block volumes cannot start, or leave devices behind.
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - restartKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - deletePod: web
  - await: {pod: web, is: Gone}
