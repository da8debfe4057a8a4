description: The detach begins as the kubelet comes back.
kubernetes: "1.36"
seed: 0
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 156ms
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - sleep: 2s
  - sleep: 16s
  - sleep: 12s
  - stopKubelet
  - sleep: 25s
