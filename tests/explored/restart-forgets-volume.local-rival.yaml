description: "Found by csilab explore: converges (kubelet): pod _ never goes."
kubernetes: "1.36"
seed: 0
volumes: {vol-1: {accessMode: ReadWriteOncePod, local: Directory}}
steps:
  - hostFault: {op: mount, errno: EIO}
  - createPod: {name: pod-1, volumes: [vol-1], containers: [{name: main, mounts: [vol-1], ignoresSigterm: true}]}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 2s
  - restartKubelet
  - deletePod: pod-1
  - sleep: 12s
