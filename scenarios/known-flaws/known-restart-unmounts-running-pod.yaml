description: "A restarted kubelet that cannot read a claim or its PV takes the volume for unwanted, and unmounts it."
seed: 0
violates: [pod-undisturbed]
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - restartKubelet
  - apiFault: {kind: PersistentVolumeClaim}
  - sleep: 2s
