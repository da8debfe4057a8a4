description: A request that the driver is still working on can be lowered again.
upstream: https://github.com/kubernetes/kubernetes/pull/128342
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: ControllerExpandVolume, hold: slow}
  - expandClaim: {name: data, size: 9Gi}
  - await: {held: slow}
  - sleep: 1s
  - inspect: expanding
  - expandClaim: {name: data, size: 2Gi}
  - sleep: 1s
  - inspect: lowered
