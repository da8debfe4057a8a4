description: A restarted resizer repeats the expansion that was under way.
driver: {expansion: Controller}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, when: after, hold: grown}
  - expandClaim: {name: data, size: 2Gi}
  - await: {held: grown}
  - restartSidecar: resizer
  - await: {claim: data, size: 2Gi}
  - expect: {call: ControllerExpandVolume, exactly: 2}
