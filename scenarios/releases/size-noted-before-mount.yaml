description: A restarted kubelet notes a shared claim's old size before it mounts and expands it, and so expands it once more.
upstream: https://github.com/kubernetes/kubernetes/pull/128644
driver: {attachRequired: false}
volumes: {data: {accessMode: ReadWriteMany}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 3s
  - stopKubelet
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, resize: NodeResizePending}
  - sleep: 1s
  - startKubelet
  - await: {claim: data, size: 2Gi}
  - sleep: 5s
  - expect: {call: NodeExpandVolume, exactly: 2}
