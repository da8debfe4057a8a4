description: Every cache of VolumeAttachments lags while an ephemeral volume comes and goes.
seed: 4097
drivers: {second.csilab.test: {}}
volumes: {vol-1: {driver: second.csilab.test}}
steps:
  - createPod: {name: pod-1, volumes: [vol-1, {name: cache, ephemeral: {}}]}
  - sleep: 283ms
  - cacheFault: {kind: VolumeAttachment, delay: 20s}
  - sleep: 1s
  - deletePod: {name: pod-1, force: true}
  - sleep: 98ms
  - restartController
