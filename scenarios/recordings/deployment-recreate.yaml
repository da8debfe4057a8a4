description: Under Recreate, a Deployment's new pod waits until the old one has stopped, and scaling to nothing frees the volume.
driver: {attachRequired: false}
steps:
  - createDeployment:
      name: web
      strategy: Recreate
      template:
        terminationGracePeriodSeconds: 8
        volumes: [{name: cache, ephemeral: {}}]
        containers: [{name: main, mounts: [cache], ignoresSigterm: true}]
  - await: {workload: web, is: Ready}
  - rollOut: web
  - await: {pod: web-1, is: Terminating}
  - never: {call: CreateVolume, atLeast: 2, for: 6s}
  - await: {pod: web-2, is: Running}
  - await: {call: DeleteVolume, volume: web-1-cache, code: OK}
  - scale: {name: web, replicas: 0}
  - await: {call: DeleteVolume, volume: web-2-cache, code: OK}
