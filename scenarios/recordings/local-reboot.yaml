description: Local volumes are mounted again after a power cut, and keep their data.
volumes: {dir: {local: Directory}, dev: {local: Device}}
steps:
  - createPod: {name: web, volumes: [dir, dev]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: dir, path: note, content: kept}
  - powerOff
  - inspect: powered-off
  - startKubelet
  - sleep: 10s
  - expect: {file: note, pod: web, volume: dir, content: kept}
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
