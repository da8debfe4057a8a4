description: A restarted attacher repeats the call that it was making.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, when: after, hold: slow}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - stopSidecar: attacher
  - sleep: 20s
  - startSidecar: attacher
  - await: {pod: web, is: Running}
  - release: slow
  - sleep: 1s
