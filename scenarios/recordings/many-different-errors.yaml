description: Ten different errors on one pod are announced as combined events.
driver: {attachRequired: false}
volumes: {a: {}, b: {}, c: {}, d: {}}
steps:
  - fault: {call: NodeStageVolume, volume: a, error: Internal, message: one}
  - fault: {call: NodeStageVolume, volume: a, error: Internal, message: two}
  - fault: {call: NodeStageVolume, volume: a, error: Internal, message: three}
  - fault: {call: NodeStageVolume, volume: a, error: Internal, message: four}
  - fault: {call: NodeStageVolume, volume: a, error: Internal, message: five}
  - fault: {call: NodeStageVolume, volume: b, error: Internal}
  - fault: {call: NodeStageVolume, volume: b, error: Unknown}
  - fault: {call: NodeStageVolume, volume: c, error: Internal}
  - fault: {call: NodeStageVolume, volume: c, error: Unknown}
  - fault: {call: NodeStageVolume, volume: d, error: Internal}
  - createPod: {name: web, volumes: [a, b, c, d]}
  - await: {pod: web, is: Running}
