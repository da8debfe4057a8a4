description: Two pods share a raw block volume of a driver that does not stage; the publish still names a staging path.
driver: {attachRequired: false, stage: false, podInfoOnMount: true}
volumes: {data: {volumeMode: Block, parameters: {tier: gold}}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - createPod: {name: b, volumes: [{name: data, readOnly: true}]}
  - await: {pod: b, is: Running}
  - inspect: both
  - deletePod: b
  - await: {pod: b, is: Gone}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
