description: A local device in Block mode is mapped with no driver.
volumes: {data: {local: Device, volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - inspect: running
  - stopKubelet
  - startKubelet
  - sleep: 6s
  - inspect: restarted
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
