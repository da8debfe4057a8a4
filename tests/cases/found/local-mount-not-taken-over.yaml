seed: 648082
volumes: {vol-1: {accessMode: ReadWriteOncePod, local: Directory}}
steps:
  - createPod: {name: pod-2, restartPolicy: OnFailure, volumes: [vol-1]}
  - await: {pod: pod-2, is: Running}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - stopKubelet
  - exitContainer: pod-2
  - createPod: {name: pod-6, volumes: [vol-1]}
  - createPod: {name: pod-7, volumes: [vol-1]}
