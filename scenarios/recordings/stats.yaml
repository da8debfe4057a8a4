description: The kubelet asks for the stats of each mounted volume, and ignores a failure.
driver: {attachRequired: false, stats: true}
volumes: {data: {}, raw: {volumeMode: Block}}
steps:
  - fault: {call: NodeGetVolumeStats, volume: data, error: Internal}
  - createPod: {name: web, volumes: [data, raw]}
  - await: {call: NodeGetVolumeStats, volume: raw}
  - await: {call: NodeGetVolumeStats, volume: data, code: OK}
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
