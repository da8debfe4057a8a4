description: "Found by csilab explore: call-order (kubelet): volume _ is detached while it is still staged on _."
kubernetes: "1.36"
seed: 2201363225
volumes: {vol-1: {}}
steps:
  - cacheFault: {kind: VolumeAttachment, by: controller, delay: 5s}
  - createPod: {name: pod-1, volumes: [vol-1]}
  - sleep: 12ms
  - deletePod: pod-1
  - cacheFault: {kind: VolumeAttachment, delay: 1s}
  - sleep: 6.965s
  - fault: {call: ControllerUnpublishVolume, hold: gate-1}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 30s
  - sleep: 2m5s
  - release: gate-1
  - sleep: 1ms
  - deleteNode
  - sleep: 915ms
