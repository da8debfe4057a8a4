description: A read-only publish gives a read-only target, also when the call is repeated.
check:
  rule: With `readonly` set, the driver MUST publish the volume read-only, and answer OK to a repeat of that.
  harm: Whatever reaches the target path on the node can write to a volume that was asked for read-only.
  independent: true
volumes: {data: {}}
steps:
  # A blank disk cannot be formatted for a pod that only reads.
  - createPod: {name: first, volumes: [data]}
  - await: {pod: first, is: Ready}
  - deletePod: first
  - await: {pod: first, is: Gone}
  - fault: {call: NodePublishVolume, error: Unavailable, when: after}
  - createPod: {name: web, volumes: [{name: data, readOnly: true}]}
  - await: {pod: web, is: Ready}
