description: A republish fails while the target is not mounted, and the pod can still go.
upstream: https://github.com/kubernetes/kubernetes/pull/139045
kubernetes: "1.35"
driver: {attachRequired: false, requiresRepublish: true}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, skip: 1, error: Internal, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - await: {call: NodePublishVolume, code: Internal, atLeast: 3}
  - sleep: 500ms
  - tamper: {volume: data, pod: web, unmount: mount}
  - await: {call: NodePublishVolume, code: Internal, atLeast: 4}
  - sleep: 500ms
  - inspect: failing
  - expect: {path: vol_data.json, volume: data, pod: web, is: Present}
  - deletePod: web
  - await: {pod: web, is: Gone, within: 15s}
