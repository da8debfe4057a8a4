description: A second pod with another fsGroup is warned, and a read-only claim gets a read-only bind.
volumes: {data: {local: Directory}}
steps:
  - createPod: {name: web, fsGroup: 2000, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - createPod: {name: b, fsGroup: 3000, volumes: [{name: data, readOnly: true}]}
  - await: {pod: b, is: Running}
  - sleep: 1s
  - inspect: both
