description: After a power cut an attached volume stays attached, and its subPath is bound again.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - powerOff
  - inspect: powered-off
  - startDriver
  - registerDriver
  - startKubelet
  - sleep: 15s
  - expect: {file: note, pod: web, volume: data, content: kept}
  - inspect: running
