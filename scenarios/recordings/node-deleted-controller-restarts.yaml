description: A controller starts while a Node is missing. Once the kubelet has made that again, its pod gets the volume.
volumes: {data: {}}
steps:
  - stopKubelet
  - createPod: {name: web, volumes: [data]}
  - await: {attachment: data, is: Attached}
  - deleteNode
  - restartController
  - sleep: 15s
  - startKubelet
  - await: {pod: web, is: Running, within: 4m}
