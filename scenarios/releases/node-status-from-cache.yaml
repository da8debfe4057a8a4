description: A kubelet whose cache lags still finds a released volume in it, and so reports nothing when a new pod takes the volume.
upstream: https://github.com/kubernetes/kubernetes/pull/123977
violates: [call-order]
volumes: {data: {}}
steps:
  - createPod: {name: first, volumes: [data]}
  - await: {pod: first, is: Running}
  - deletePod: first
  - await: {pod: first, is: Gone}
  - restartKubelet
  - cacheFault: {kind: Node, by: kubelet, delay: 20s}
  - createPod: {name: second, volumes: [data]}
  - await: {pod: second, is: Running}
  - inspect: running
  - stopKubelet
  - deletePod: {name: second, force: true}
  - sleep: 3s
  - inspect: deleted
