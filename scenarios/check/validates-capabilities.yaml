description: The controller is asked whether a volume has the capabilities that it was created with.
check:
  rule: Every controller must implement ValidateVolumeCapabilities. Kubernetes never calls it.
  harm: Other orchestrators cannot use a volume that exists already.
  warning: true
  persistent: true
volumes: {data: {}}
steps:
  - callDriver: {call: ValidateVolumeCapabilities, volume: data}
