description: The resizer gives up on a call after 10 s, and keeps its target.
driver: {expansion: Controller}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, when: after, delay: 15s}
  - expandClaim: {name: data, size: 3Gi}
  - await: {call: ControllerExpandVolume}
  - sleep: 2s
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 3Gi}
  - sleep: 8s
  - inspect: grown
