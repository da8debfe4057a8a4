description: A stray file beside the staging path fails the clean-up; the retry finds no vol_data.json and succeeds.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {volume: data, write: junk, content: x}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
