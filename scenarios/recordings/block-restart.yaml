description: A restarted kubelet maps a raw block volume again, and later takes it apart.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - startKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - sleep: 3s
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
