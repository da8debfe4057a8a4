description: One pod's volume is taken apart while another pod goes on using its own.
check:
  rule: A tear-down call MUST undo the work of its own set-up call, which concerned one volume and one path.
  harm: Deleting one pod pulls the volume from under another.
volumes: {data: {}, other: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - createPod: {name: bystander, volumes: [other]}
  - await: {pod: web, is: Ready}
  - await: {pod: bystander, is: Ready}
  - writeFile: {pod: bystander, volume: other, path: note, content: kept}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - await: {claim: data, is: Detached}
