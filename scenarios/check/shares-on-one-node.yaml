description: Two pods on one node share a ReadWriteOnce volume, and one goes while the other stays.
check:
  rule: >-
    Kubernetes lets pods on one node share a ReadWriteOnce volume. Without SINGLE_NODE_MULTI_WRITER a driver SHOULD
    refuse the second, so this only warns.
  harm: A rolling update waits for ever, since its new pod starts before the old one goes.
  warning: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - createPod: {name: second, volumes: [data]}
  - await: {pod: second, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: shared}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - expect: {file: note, pod: second, volume: data, content: shared}
