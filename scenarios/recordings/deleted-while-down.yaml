description: A pod that was deleted gracefully while the kubelet was down is torn down after the restart.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deletePod: web
  - startKubelet
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
