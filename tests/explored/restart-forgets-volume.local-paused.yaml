description: "Found by csilab explore: no-leaked-mounts (kubelet): still mounted after every pod was deleted."
kubernetes: "1.36"
seed: 956018802
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - createClaim: {name: vol-2, local: Directory}
  - createPod: {name: pod-2, volumes: [vol-2]}
  - sleep: 1s
  - pause: {at: before-publish, hold: gate-1}
  - restartKubelet
  - createPod: {name: pod-3, volumes: [vol-2]}
  - sleep: 1.715s
  - deletePod: {name: pod-2, force: true}
  - sleep: 1s
  - sleep: 1s
