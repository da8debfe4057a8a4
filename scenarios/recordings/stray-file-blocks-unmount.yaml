description: A stray file beside the target fails the clean-up after an unpublish, and the lost vol_data.json stops every retry.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {pod: web, volume: data, write: junk, content: x}
  - deletePod: web
  - sleep: 15s
  - inspect: stuck
