description: After a reboot the volume is staged and published again, and the restarted container finds its data.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - reboot
  - expect: {mounts: 0}
  - await: {event: Started, pod: web, atLeast: 2}
  - expect: {file: note, pod: web, volume: data, content: kept}
  - expect: {call: ControllerPublishVolume, exactly: 1}
