description: The FUSE daemon of a staged volume is cut off, and the volume is then published for a new pod.
check:
  rule: >-
    NodePublishVolume MUST make the volume usable as asked, or answer with an error. It may revive a dead staging mount
    or refuse, but a bind of it is of no use.
  harm: After a FUSE daemon has crashed, new pods get a dead mount, and no event on them says so.
  persistent: true
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, hold: publishing}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodeStageVolume, code: OK}
  - await: {held: publishing}
  - skipUnless: {volume: data, filesystem: [fuse]}
  - crashFilesystem: {volume: data}
  - release: publishing
  - await: {call: NodePublishVolume}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
  - createPod: {name: next, volumes: [data]}
  - await: {pod: next, is: Ready}
