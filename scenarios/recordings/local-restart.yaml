description: After a restart a wanted pod keeps its local volumes, and those of a pod that went are unmounted.
volumes: {dir: {local: Directory}, dev: {local: Device}, olddir: {local: Directory}, olddev: {local: Device}}
steps:
  - createPod: {name: web, volumes: [dir, dev]}
  - createPod: {name: old, volumes: [olddir, olddev]}
  - await: {pod: web, is: Running}
  - await: {pod: old, is: Running}
  - stopKubelet
  - deletePod: {name: old, force: true}
  - startKubelet
  - sleep: 12s
  - inspect: restarted
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
