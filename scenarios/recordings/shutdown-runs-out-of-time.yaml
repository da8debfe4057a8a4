description: The power goes when the grace period is over, though an unpublish is under way.
shutdownGracePeriod: 8s
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnpublishVolume, hold: never}
  - shutDown: node-1
  - expect: {pod: web, is: Succeeded}
  - expect: {call: NodeUnpublishVolume, exactly: 1}
  - inspect: down
