description: After 25 warnings on one pod the kubelet drops further ones.
driver: {attachRequired: false}
volumes: {a: {}, b: {}, c: {}, d: {}, e: {}, f: {}}
steps:
  - fault: {call: NodeStageVolume, error: Internal, times: 30}
  - fault: {call: NodeStageVolume, error: Internal, message: never shown, times: 6}
  - createPod: {name: web, volumes: [a, b, c, d, e, f]}
  - await: {pod: web, is: Running}
  - expect: {event: FailedMount, contains: never shown, exactly: 0}
