description: A pod goes while its node is down, so its volume is unpublished and unstaged though nothing is mounted.
check:
  rule: NodeUnpublishVolume MUST be idempotent, and NodeUnstageVolume MUST answer OK for a volume that is not staged.
  harm: The volume stays in use on a rebooted node, and its pod cannot start anywhere else.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - powerOff
  - deletePod: {name: web, force: true}
  - reboot
  - await: {call: NodeUnpublishVolume, code: OK}
