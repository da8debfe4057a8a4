description: "Found by csilab explore: no-leftover-files (kubelet): left behind after every pod was deleted."
seed: 0
steps:
  - createStatefulSet: {name: set-1, volumeClaimTemplates: {own: {}}, template: {volumes: [{name: cache, ephemeral: {}}]}}
  - createPod: {name: pod-1, volumes: []}
  - await: {pod: pod-1, is: Running}
  - rollOut: set-1
  - fault: {call: NodeUnstageVolume, times: 4, error: DeadlineExceeded}
  - fault: {call: NodeUnstageVolume, hold: gate-1}
  - await: {held: gate-1}
  - stopKubelet
