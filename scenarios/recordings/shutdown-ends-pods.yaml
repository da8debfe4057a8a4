description: A graceful shutdown ends each pod and unmounts its volume. One that had to be killed fails, and neither runs after the reboot.
driver: {attachRequired: false}
volumes: {data: {}, other: {}}
steps:
  - createPod: {name: quick, volumes: [other]}
  - createPod:
      name: web
      terminationGracePeriodSeconds: 5
      volumes: [data]
      containers: [{name: app, mounts: [data], ignoresSigterm: true}]
  - await: {pod: web, is: Running}
  - sleep: 2s
  - await: {pod: quick, is: Running}
  - shutDown: node-1
  - expect: {node: node-1, is: NotReady}
  - expect: {pod: quick, is: Succeeded}
  - expect: {pod: web, is: Failed}
  - inspect: down
  - reboot
  - await: {node: node-1, is: Ready}
  - never: {call: NodePublishVolume, atLeast: 3, for: 8s}
  - inspect: up
