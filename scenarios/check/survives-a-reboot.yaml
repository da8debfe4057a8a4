description: After a reboot the directories and the driver's state remain, but the mounts do not.
check:
  rule: After a reboot the kubelet stages and publishes again. OK must mean that the volume is mounted now.
  harm: The pod starts on an empty directory of the node's disk, and writes its data there.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - reboot
  - await: {event: Started, pod: web, atLeast: 2}
  - expect: {file: note, pod: web, volume: data, content: kept}
