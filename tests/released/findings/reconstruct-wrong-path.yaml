description: "Found by csilab explore: no-leftover-files (kubelet): left behind after every pod was deleted."
seed: 0
bugs: [reconstruct-wrong-path]
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - deletePod: pod-1
  - powerOff
