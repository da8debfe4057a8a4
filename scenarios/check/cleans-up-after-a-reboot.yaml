description: A pod goes while its node is down, so its volume is unpublished and unstaged though nothing is mounted.
check:
  rule: NodeUnpublishVolume and NodeUnstageVolume must succeed when the mounts have gone already.
  harm: The volume stays in use on a rebooted node, and its pod cannot start anywhere else.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - deletePod: {name: web, force: true}
  - reboot
  - await: {call: NodeUnpublishVolume, code: OK}
