description: A running container keeps its view of a volume whose target was unmounted.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: note, content: kept}
  - tamper: {pod: web, volume: data, unmount: mount}
  - sleep: 3s
  - expect: {file: note, pod: web, volume: data, content: kept}
  - inspect: unmounted
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
