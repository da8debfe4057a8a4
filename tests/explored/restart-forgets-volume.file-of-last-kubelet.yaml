description: A kubelet dies between writing vol_data.json and sending the stage.
kubernetes: "1.36"
seed: 0
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1]}
  - await: {pod: pod-1, is: Running}
  - hostFault: {op: write, errno: ENOSPC}
  - reboot
  - pause: {at: before-stage, hold: gate-1}
  - sleep: 2.092s
  - deletePod: pod-1
  - stopKubelet
  - startKubelet
  - sleep: 1s
  - createPod: {name: pod-2, volumes: [vol-1]}
  - fault: {call: NodeGetCapabilities, error: Internal}
  - sleep: 1s
  - stopKubelet
  - deletePod: pod-2
