description: "Some of the kubelet's clean-ups get one attempt, so one failed system call leaves things behind."
seed: 0
violates: [no-leftover-files]
driver: {stage: false}
volumes: {vol-1: {volumeMode: Block}}
steps:
  - hostFault: {op: rmdir, errno: EBUSY}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - deletePod: pod-1
  - sleep: 2s
