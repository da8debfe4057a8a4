description: Until a restarted kubelet has its list of pods, it unmounts nothing, not even for a pod that has gone.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - cacheFault: {kind: Pod, by: kubelet, hold: list}
  - startKubelet
  - never: {call: NodeUnpublishVolume, for: 5m}
  - release: list
  - await: {mounts: 0, within: 10s}
