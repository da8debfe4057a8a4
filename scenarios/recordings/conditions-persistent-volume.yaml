description: A PV is released when its claim has gone. It then stays so under Retain, and goes under Delete.
driver: {attachRequired: false}
classes: {kept: {reclaimPolicy: Retain}}
volumes: {data: {}, logs: {class: kept}}
steps:
  - expect: {persistentVolume: data, is: Bound}
  - fault: {call: DeleteVolume, hold: slow}
  - deleteClaim: data
  - deleteClaim: logs
  - await: {held: slow}
  - expect: {persistentVolume: data, is: Released}
  - await: {persistentVolume: logs, is: Released}
  - release: slow
  - await: {persistentVolume: data, is: Gone}
  - never: {persistentVolume: logs, is: Gone, for: 3s}
