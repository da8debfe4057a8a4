description: "Found by csilab explore: converges (driver): pod _ never runs."
kubernetes: "1.36"
seed: 0
driver: {maxVolumesPerNode: 1}
volumes: {vol-2: {}}
steps:
  - createPod: {name: pod-1, volumes: [vol-2, {name: cache, ephemeral: {}}]}
  - sleep: 1s
  - fault: {call: ControllerPublishVolume, hold: gate-1}
  - await: {held: gate-1}
  - deletePod: pod-1
  - sleep: 100ms
  - sleep: 14.891s
  - createPod: {name: pod-2, volumes: [vol-2]}
