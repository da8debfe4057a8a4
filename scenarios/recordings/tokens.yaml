description: Tokens go to the publish of a filesystem or an inline volume, but not to a stage or a raw block volume.
driver:
  attachRequired: false
  tokenRequests: [{audience: vault, expirationSeconds: 600}, {audience: ''}]
volumes: {data: {}, raw: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data, raw, {name: scratch, inline: {}}]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
