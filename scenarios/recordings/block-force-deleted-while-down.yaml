description: A raw block volume whose pod went while the kubelet was down is reconstructed and taken apart.
driver: {attachRequired: false}
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  - sleep: 15s
  - inspect: released
