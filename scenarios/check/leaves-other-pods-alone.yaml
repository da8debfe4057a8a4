description: One pod's volume is taken apart while another pod goes on using its own.
check:
  rule: A tear-down call concerns only the volume and the path that it names.
  harm: Deleting one pod pulls the volume from under another.
volumes: {data: {}, other: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - createPod: {name: bystander, volumes: [other]}
  - await: {pod: web, is: Running}
  - await: {pod: bystander, is: Running}
  - writeFile: {pod: bystander, volume: other, path: note, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 1m
