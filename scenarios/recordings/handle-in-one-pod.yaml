description: Two PVs with one handle are one volume to the kubelet, so a pod with both gets one mount and never starts.
driver: {attachRequired: false}
volumes: {a: {handle: export, parameters: {path: a}}, b: {handle: export, parameters: {path: b}}}
steps:
  - createPod: {name: web, volumes: [a, b]}
  - await: {call: NodePublishVolume, code: OK}
  - sleep: 8s
  - expect: {pod: web, is: Pending}
  - inspect: mounted
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 3s
  - inspect: released
