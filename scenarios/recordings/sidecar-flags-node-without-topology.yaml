description: A node's provisioner crashes when it bids for a claim, if the driver has no topology.
sidecarFlags: {provisioner: [--node-deployment, --node-deployment-base-delay=1s]}
driver: {attachRequired: false}
classes: {now: {}}
volumes: {plain: {}}
steps:
  - createClaim: {name: data, class: now}
  # The kubelet has asked once, and the provisioner asks at each start.
  - await: {call: NodeGetInfo, atLeast: 3, within: 15s}
  - never: {call: CreateVolume, volume: data, for: 4s}
