description: Init containers and sidecars bind their subPaths in turn, and after a reboot they all run again.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: web
      volumes: [data]
      initContainers:
        - {name: proxy, restartPolicy: Always, mounts: [{name: data, subPath: proxy}]}
        - {name: setup, runsFor: 8s, mounts: [{name: data, subPath: setup}]}
      containers: [{name: app, mounts: [{name: data, subPath: app}]}]
  - await: {event: Started, pod: web, contains: setup}
  - expect: {pod: web, is: Pending}
  - inspect: initialising
  - await: {pod: web, is: Running}
  - inspect: running
  - reboot
  - await: {event: Started, pod: web, contains: setup, atLeast: 2}
  - await: {pod: web, is: Pending, within: 5s}
  - inspect: initialising again
  - await: {pod: web, is: Ready}
  - inspect: running again
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 3s
  - inspect: released
