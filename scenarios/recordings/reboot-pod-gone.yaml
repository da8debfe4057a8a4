description: After a power cut the volume of a pod that went is unpublished and unstaged, though nothing is mounted.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - powerOff
  - deletePod: {name: web, force: true}
  - startDriver
  - registerDriver
  - startKubelet
  - sleep: 10s
  - inspect: released
