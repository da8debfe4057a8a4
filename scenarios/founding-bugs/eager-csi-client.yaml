description: A pod is force-deleted while the kubelet is down. Its mounts go once the driver registers, however late.
upstream: https://github.com/kubernetes/kubernetes/issues/72500
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - unregisterDriver
  - deletePod: {name: web, force: true}
  - startKubelet
  - sleep: 10s
  - registerDriver
  # Under the switch the one unmount attempt came too early: the subPath, publish and staging mounts stay.
  - await: {mounts: 0, within: 1m}
