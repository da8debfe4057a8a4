description: A restarted kubelet refuses a claim that is being deleted, and unmounts it from under its running pod.
upstream: https://github.com/kubernetes/kubernetes/pull/130335
kubernetes: "1.32"
violates: [pod-undisturbed]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deleteClaim: data
  - sleep: 3s
  - restartKubelet
  - sleep: 8s
