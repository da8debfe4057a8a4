description: The reply to ControllerModifyVolume is lost, so the call is repeated.
check:
  rule: ControllerModifyVolume MUST be idempotent.
  harm: The claim never gets its attributes class, and no later change can begin.
  persistent: true
attributesClasses: {gold: {tier: gold}}
volumes: {data: {}}
steps:
  - fault: {call: ControllerModifyVolume, error: DeadlineExceeded, when: after}
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {claim: data, attributesClass: gold}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
