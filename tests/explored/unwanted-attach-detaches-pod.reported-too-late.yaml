description: A restarted kubelet reports a volume in use when its detach has begun.
seed: 2000001084
driver: {stage: false}
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 1s
  - deleteCSIDriver
  - createCSIDriver: {attachRequired: false}
  - sleep: 1s
  - stopKubelet
  - stopController
