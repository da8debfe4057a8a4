description: "Without a readable vol_data.json the kubelet can never unmount a volume."
seed: 0
violates: [converges]
steps:
  - createPod: {name: pod-1, volumes: [{name: scratch, inline: {}}]}
  - await: {pod: pod-1, is: Running}
  - hostFault: {op: rmdir, errno: EBUSY, by: kubelet}
  - deletePod: pod-1
  - await: {logged: failed to clean mount dir}
  - sleep: 1s
