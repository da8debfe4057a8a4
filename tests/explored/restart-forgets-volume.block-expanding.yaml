description: A deleted pod's directory goes while its raw device is being expanded, and then the node reboots.
volumes: {data: {volumeMode: Block}}
steps:
  - expandClaim: {name: data, size: 4Gi}
  - await: {call: ControllerExpandVolume}
  - sleep: 2s
  - fault: {call: NodeExpandVolume, when: after, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - deletePod: web
  - sleep: 5s
  - reboot
