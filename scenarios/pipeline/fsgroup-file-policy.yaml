description: Under the File policy each new pod's fsGroup is applied to every file, even beneath a pod that is running.
driver: {attachRequired: false, fsGroupPolicy: File}
volumes: {data: {accessMode: ReadWriteMany}}
steps:
  - createPod: {name: web, fsGroup: 2000, volumes: [data]}
  - await: {pod: web, is: Running}
  - writeFile: {pod: web, volume: data, path: logs/today, content: line}
  - createPod: {name: other, fsGroup: 3000, volumes: [data]}
  - await: {pod: other, is: Running}
  - expect: {file: logs/today, pod: web, volume: data, group: 3000}
