description: A wanted volume whose vol_data.json is empty is mounted anew, which mends the file.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - tamper: {pod: web, volume: data, write: vol_data.json, content: ""}
  - startKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - sleep: 2s
  - inspect: mended
