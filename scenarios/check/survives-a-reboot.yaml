description: After a reboot the directories and the driver's state remain, but the mounts do not.
check:
  rule: >-
    After a reboot the kubelet stages and publishes again. The driver MUST make the volume usable as asked, or answer
    with an error.
  harm: The pod starts on an empty directory of the node's disk, and writes its data there.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - reboot
  - await: {pod: web, is: Ready}
  - expect: {file: note, pod: web, volume: data, content: kept}
