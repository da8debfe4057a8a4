seed: 1815072493
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-2, volumes: [vol-1, {name: cache, ephemeral: {class: late}}]}
  - sleep: 11.08s
  - stopDriver
  - deletePod: pod-2
  - sleep: 2s
