description: A restarted container sees the target as it is now. If that was unmounted, it gets the node's own disk.
driver: {attachRequired: false}
volumes: {data: {}}
violates: [right-volume]
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {pod: web, volume: data, unmount: mount}
  - restartContainer: web
  - await: {event: Started, pod: web, atLeast: 2}
  - expect: {call: NodePublishVolume, exactly: 1}
