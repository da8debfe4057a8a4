description: A raw block volume is published as a file, again after a kubelet restart, and removed.
check:
  rule: >-
    For a block volume the driver SHALL put a block device at the target path, and MUST delete what it made there when
    it unpublishes.
  harm: Pods with raw block volumes cannot start, or leave devices behind.
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - restartKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - deletePod: web
  - await: {pod: web, is: Gone}
