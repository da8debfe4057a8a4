description: A restarted kubelet stages and publishes a running pod's volume again.
check:
  rule: A restarted kubelet repeats NodeStageVolume and NodePublishVolume, which MUST be idempotent.
  harm: After each kubelet restart, pods get FailedMount events or extra mounts, and later cannot be deleted.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - restartKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - deletePod: web
  - await: {pod: web, is: Gone}
