description: An inline volume is made by its publish and removed by its unpublish, each of which is repeated.
check:
  rule: >-
    Kubernetes sends only NodePublishVolume and NodeUnpublishVolume for an inline volume, and both MUST be idempotent.
  harm: Pods with inline volumes cannot start, or cannot be deleted.
steps:
  - fault: {call: NodePublishVolume, error: Unavailable, when: after}
  - fault: {call: NodeUnpublishVolume, error: Unavailable, when: after}
  - createPod: {name: web, volumes: [{name: scratch, inline: {}}]}
  - await: {pod: web, is: Ready}
  - deletePod: web
  - await: {pod: web, is: Gone}
