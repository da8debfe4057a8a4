description: A republish fails while the target is not mounted, and the pod can still go.
upstream: https://github.com/kubernetes/kubernetes/pull/139045
kubernetes: "1.35"
driver: {attachRequired: false, requiresRepublish: true}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 4s
  - fault: {call: NodePublishVolume, error: Internal, times: always}
  - tamper: {volume: data, pod: web, unmount: mount}
  - restartContainer: web
  - await: {call: NodePublishVolume, code: Internal, atLeast: 4}
  - sleep: 500ms
  - inspect: failing
  - expect: {path: vol_data.json, volume: data, pod: web, is: Present}
  - deletePod: web
  - await: {pod: web, is: Gone, within: 15s}
