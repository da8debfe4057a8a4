description: A class that the driver refuses is tried only every five minutes, and one that was missing only by a new resizer.
attributesClasses: {odd: {colour: red}}
volumes: {data: {}}
steps:
  - modifyClaim: {name: data, attributesClass: odd}
  - await: {call: ControllerModifyVolume, code: InvalidArgument}
  - never: {call: ControllerModifyVolume, atLeast: 2, for: 4m59s}
  - modifyClaim: {name: data, attributesClass: gold}
  - await: {event: VolumeModifyFailed, claim: data, contains: "does not exist"}
  - createAttributesClass: {name: gold, parameters: {tier: gold}}
  - never: {call: ControllerModifyVolume, atLeast: 2, for: 30m}
  - restartSidecar: resizer
  - await: {claim: data, attributesClass: gold}
