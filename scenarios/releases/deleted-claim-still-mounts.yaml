description: A running pod keeps its volume through a kubelet restart, though its claim is being deleted.
upstream: https://github.com/kubernetes/kubernetes/pull/130335
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deleteClaim: data
  - sleep: 3s
  - restartKubelet
  - sleep: 8s
  - inspect: restarted
