seed: 130976
driver: {attachRequired: false}
volumes: {vol-1: {accessMode: ReadWriteOncePod}}
steps:
  - createPod: {name: pod-2, volumes: [vol-1]}
  - await: {pod: pod-2, is: Running}
  - createPod: {name: pod-3, volumes: [vol-1]}
  - createPod: {name: pod-4, volumes: [vol-1]}
  - powerOff
  - createPod: {name: pod-5, volumes: [vol-1]}
  - createPod: {name: pod-6, volumes: [vol-1]}
