description: A restarted attacher repeats the attach that was under way.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, when: after, hold: attached}
  - createPod: {name: web, volumes: [data]}
  - await: {held: attached}
  - restartSidecar: attacher
  - await: {pod: web, is: Running}
  - expect: {call: ControllerPublishVolume, exactly: 2}
