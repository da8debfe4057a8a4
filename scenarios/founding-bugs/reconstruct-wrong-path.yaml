description: A pod is force-deleted while the kubelet is down. Its volume is unstaged as well as unpublished.
upstream: https://github.com/kubernetes/kubernetes/issues/74650
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  # Upstream's own test looked only at the pod's mounts, so it passed under the bug.
  - await: {mounts: 0, pod: web, within: 1m}
  - await: {mounts: 0, within: 1m}
