description: "Found by csilab explore: no-leftover-files (kubelet): left behind after every pod was deleted."
kubernetes: "1.36"
seed: 0
volumes: {vol-1: {}}
steps:
  - pause: {at: before-stage, hold: gate-1}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {held: gate-1}
  - deletePod: pod-1
  - sleep: 7m
  - release: gate-1
  - sleep: 50ms
  - stopKubelet
