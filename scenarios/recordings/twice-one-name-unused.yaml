description: A second name for a claim does no harm if no container mounts it.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: web
      volumes: [data, {name: second, claim: data, readOnly: true}]
      containers: [{name: app, mounts: [data]}]
  - await: {pod: web, is: Running, within: 30s}
  - inspect: running
