description: A claim that is mounted read-only, and was never expanded, raises no warning about expansion.
upstream: https://github.com/kubernetes/kubernetes/pull/122508
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, readOnly: true}]}
  - await: {pod: web, is: Running}
  - sleep: 2s
  - expect: {event: FileSystemResizeFailed, pod: web, exactly: 0}
