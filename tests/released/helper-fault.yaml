description: Every key of the rule that needs a real driver.
volumes: {data: {}}
steps:
  - helperFault: {program: mount, call: NodePublishVolume, node: node-1, skip: 0, times: 1, when: before, delay: 1s, hold: slow, exit: 32}
  - createPod: {name: web, volumes: [data]}
  - await: {held: slow}
  - release: slow
  - await: {event: FailedMount, pod: web}
  - await: {pod: web, is: Running}
