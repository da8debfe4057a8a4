description: A failed container is restarted on its mounts under OnFailure, and ends its pod under Never.
driver: {attachRequired: false}
volumes: {data: {}, logs: {}}
steps:
  - createPod: {name: again, restartPolicy: OnFailure, volumes: [data]}
  - createPod: {name: once, restartPolicy: Never, volumes: [logs]}
  - await: {pod: again, is: Running}
  - await: {pod: once, is: Running}
  - sleep: 3s
  - exitContainer: {name: again, code: 1}
  - exitContainer: {name: once, code: 1}
  - await: {pod: once, is: Failed}
  - sleep: 10s
  - expect: {pod: again, is: Running}
  - inspect: one-ended
