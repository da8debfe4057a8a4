description: After a time-out the resizer finishes the old change of class before it begins the new one.
attributesClasses: {gold: {tier: gold}, silver: {tier: silver}}
volumes: {data: {}}
steps:
  - fault: {call: ControllerModifyVolume, error: DeadlineExceeded}
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {event: VolumeModifyFailed, claim: data, contains: "Still modifying to VAC gold"}
  - modifyClaim: {name: data, attributesClass: silver}
  - await: {claim: data, attributesClass: silver}
  - expect: {event: VolumeModifySuccessful, claim: data, contains: gold}
