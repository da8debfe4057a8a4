description: A republish fails while its mount hangs, and the kubelet still reports that and tries again.
upstream: https://github.com/kubernetes/kubernetes/pull/119968
driver: {attachRequired: false, requiresRepublish: true}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, skip: 1, hold: republish, error: Internal}
  - fault: {call: NodePublishVolume, skip: 1, error: Internal, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {held: republish}
  - tamper: {volume: data, pod: web, hang: mount}
  - release: republish
  - await: {event: FailedMount, pod: web, within: 10s}
  - await: {call: NodePublishVolume, code: Internal, atLeast: 2, within: 10s}
