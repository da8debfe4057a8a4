description: The reply to ControllerModifyVolume is lost, so the call is repeated.
check:
  rule: ControllerModifyVolume must be idempotent, and leave a published volume alone.
  harm: The claim never gets its attributes class, and no later change can begin.
  persistent: true
attributesClasses: {gold: {tier: gold}}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: ControllerModifyVolume, error: DeadlineExceeded, when: after}
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {claim: data, attributesClass: gold}
