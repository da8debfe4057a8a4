description: A driver that expands only offline is asked once while the volume is in use, and again when its pod has gone.
driver: {onlineExpansion: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expandClaim: {name: data, size: 2Gi}
  - await: {event: VolumeResizeFailed, claim: data, contains: "only supports offline expansion"}
  - never: {call: ControllerExpandVolume, atLeast: 2, for: 1m}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, resize: NodeResizePending}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {claim: data, size: 2Gi}
