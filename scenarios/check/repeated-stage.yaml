description: The reply to NodeStageVolume is lost, so the call is repeated.
check:
  rule: "NodeStageVolume must be idempotent: if its work is done already, it answers OK and does nothing."
  harm: After one time-out the pod never starts, or its volume is set up twice and taken apart once.
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {pod: web, is: Gone}
