description: A kubelet that learns of a pod before it learns of its CSIDriver waits, instead of expecting an attach.
upstream: https://github.com/kubernetes/kubernetes/issues/68261
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - stopKubelet
  - cacheFault: {kind: CSIDriver, by: kubelet, delay: 5s}
  - createPod: {name: web, volumes: [data]}
  - startKubelet
  # Under the switch "not found" means "attach required", and the pod waits for an attach that never comes.
  - await: {pod: web, is: Running, within: 1m}
