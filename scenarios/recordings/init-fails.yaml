description: An init container that fails is run again, unless its pod never restarts, which then fails and loses its volume.
driver: {attachRequired: false}
volumes: {a: {}, b: {}}
steps:
  - createPod: {name: once, restartPolicy: Never, volumes: [a], initContainers: [{name: setup, runsFor: 10s}]}
  - await: {event: Started, pod: once}
  - sleep: 1s
  - exitContainer: {name: once, container: setup, code: 1}
  - await: {pod: once, is: Failed, within: 15s}
  - await: {call: NodeUnstageVolume, volume: a, code: OK, within: 15s}
  - createPod: {name: again, restartPolicy: OnFailure, volumes: [b], initContainers: [{name: setup, runsFor: 10s}]}
  - await: {event: Started, pod: again}
  - sleep: 1s
  - exitContainer: {name: again, container: setup, code: 1}
  - await: {pod: again, is: Running, within: 30s}
  - expect: {event: Started, pod: again, contains: setup, exactly: 2}
  - inspect: running
