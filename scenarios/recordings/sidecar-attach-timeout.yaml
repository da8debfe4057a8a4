description: The attacher gives up on a call after 15 s, and repeats it at once.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, when: after, delay: 20s}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - sleep: 8s
