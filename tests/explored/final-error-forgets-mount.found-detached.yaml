description: "Found by csilab explore: call-order (kubelet): volume _ is detached while it is still published on _."
kubernetes: "1.36"
seed: 3354
driver: {stage: false}
volumes: {vol-1: {}}
steps:
  - stopKubelet
  - hostFault: {op: mkdir, errno: ENOSPC, by: driver}
  - startKubelet
  - createPod: {name: pod-1, terminationGracePeriodSeconds: 0, volumes: [vol-1]}
  - sleep: 10.623s
  - fault: {call: NodePublishVolume, when: after, error: Internal}
  - deletePod: pod-1
  - sleep: 15s
  - createPod: {name: pod-2, volumes: [vol-1]}
  - stopKubelet
