description: A pod that mounts only a directory of the volume can start and go.
check:
  rule: >-
    A published volume MUST be usable as asked. The kubelet makes a subPath inside it, and binds that elsewhere until
    just before the unpublish.
  harm: Pods that use subPath cannot start, or cannot be deleted.
  persistent: true
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: today, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
