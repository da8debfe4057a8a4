description: After a power cut every publish fails with a final error, and the pod can still go.
upstream: https://github.com/kubernetes/kubernetes/pull/136603
kubernetes: "1.36"
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - fault: {call: NodePublishVolume, error: Internal, times: always}
  - startDriver
  - registerDriver
  - startKubelet
  - await: {call: NodePublishVolume, atLeast: 5}
  - sleep: 500ms
  - deletePod: web
  - sleep: 12s
  - inspect: deleted
