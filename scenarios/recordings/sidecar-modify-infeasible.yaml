description: After InvalidArgument a class is left alone, but another is tried at once.
attributesClasses: {gold: {tier: gold}, silver: {tier: silver}}
volumes: {data: {}}
steps:
  - fault: {call: ControllerModifyVolume, error: InvalidArgument}
  - modifyClaim: {name: data, attributesClass: gold}
  - never: {call: ControllerModifyVolume, atLeast: 2, for: 10s}
  - modifyClaim: {name: data, attributesClass: silver}
  - await: {claim: data, attributesClass: silver}
  - sleep: 2s
