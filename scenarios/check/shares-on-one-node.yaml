description: Two pods on one node share a ReadWriteOnce volume, and one goes while the other stays.
check:
  rule: Kubernetes lets pods on one node share a ReadWriteOnce volume. CSI allows a driver to refuse the second.
  harm: A rolling update waits for ever, since its new pod starts before the old one goes.
  warning: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - createPod: {name: second, volumes: [data]}
  - await: {pod: second, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: shared}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 1m
  - expect: {file: note, pod: second, volume: data, content: shared}
