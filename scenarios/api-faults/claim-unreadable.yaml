description: The kubelet reads the claim again after each publish. If it cannot, the mount is uncertain and is repeated.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - pause: {at: after-publish, hold: published}
  - createPod: {name: web, volumes: [data]}
  - await: {held: published}
  - apiFault: {kind: PersistentVolumeClaim, verb: read, by: kubelet}
  - release: published
  - await: {event: FailedMount, contains: failed while expanding volume}
  - await: {pod: web, is: Running}
  - expect: {call: NodePublishVolume, exactly: 2}
