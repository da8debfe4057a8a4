description: "Found by csilab explore: converges (kubelet): pod _ never runs."
kubernetes: "1.36"
seed: 0
volumes: {vol-1: {accessMode: ReadWriteOncePod, volumeMode: Block}}
steps:
  - hostFault: {op: mount, errno: EIO, by: kubelet}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - createPod: {name: pod-4, volumes: [vol-1]}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - createPod: {name: pod-6, volumes: [vol-1]}
  - createPod: {name: pod-7, volumes: [vol-1]}
  - createPod: {name: pod-8, volumes: [vol-1]}
  - createPod: {name: pod-9, volumes: [vol-1]}
  - createPod: {name: pod-10, volumes: [vol-1]}
  - createPod: {name: pod-11, volumes: [vol-1]}
  - createPod: {name: pod-12, volumes: [vol-1]}
  - createPod: {name: pod-13, volumes: [vol-1]}
  - createPod: {name: pod-14, volumes: [vol-1]}
  - createPod: {name: pod-15, volumes: [vol-1]}
  - createPod: {name: pod-16, volumes: [vol-1]}
  - createPod: {name: pod-17, volumes: [vol-1]}
  - createPod: {name: pod-18, volumes: [vol-1]}
  - createPod: {name: pod-19, volumes: [vol-1]}
  - createPod: {name: pod-20, volumes: [vol-1]}
  - createPod: {name: pod-21, volumes: [vol-1]}
  - createPod: {name: pod-22, volumes: [vol-1]}
  - createPod: {name: pod-23, volumes: [vol-1]}
  - createPod: {name: pod-24, volumes: [vol-1]}
  - sleep: 15s
