description: A volume whose vol_data.json is empty cannot be reconstructed, and stays mounted.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - tamper: {pod: web, volume: data, write: vol_data.json, content: ""}
  - deletePod: {name: web, force: true}
  - startKubelet
  - sleep: 15s
  - inspect: leaked
