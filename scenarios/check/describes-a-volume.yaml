description: The controller is asked about a volume that is in use.
check:
  rule: A driver with GET_VOLUME must implement ControllerGetVolume. Volumes are provisioned and attached without it.
  harm: The volume's health is not reported.
  warning: true
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - callDriver: {call: ControllerGetVolume, volume: data}
