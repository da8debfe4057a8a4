description: A claim waits for its first consumer, and is provisioned for that pod's node.
check:
  rule: A new volume MUST be accessible from a requisite topology, in the terms of NodeGetInfo.
  harm: The pod can never be scheduled, or fails its node-affinity check.
  persistent: true
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
volumes: {data: {class: late}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
