description: A kubelet that could not reconstruct a raw device stops reporting it, and the next one maps it unreported.
seed: 8635
volumes: {vol-1: {volumeMode: Block}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - hostFault: {op: write, errno: ENOSPC}
  - restartKubelet
  - sleep: 1s
  - reboot
