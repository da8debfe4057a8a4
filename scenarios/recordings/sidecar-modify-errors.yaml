description: A failed change of attributes class is retried after 1, 2 and 4 s.
attributesClasses: {gold: {tier: gold}, silver: {tier: silver}}
volumes: {data: {}}
steps:
  - fault: {call: ControllerModifyVolume, error: Internal, times: 3}
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {claim: data, attributesClass: gold}
  - sleep: 2s
