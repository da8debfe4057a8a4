description: A generated workload, paced so that nothing races, with raw block, failing calls, slow calls.
driver: {attachRequired: false}
volumes: {vol-1: {}, vol-2: {volumeMode: Block}}
unused: [7]
steps:
  - fault: {call: NodeStageVolume, times: 2, error: Internal}
  - createPod: {name: pod-3, volumes: [vol-1, vol-2]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - fault: {call: NodeGetCapabilities, times: 4, error: Unavailable}
  - writeFile: {pod: pod-3, volume: vol-1, path: notes, content: text-4}
  - fault: {call: ControllerPublishVolume, hold: gate-5}
  - createPod: {name: pod-6, volumes: [{name: vol-1, readOnly: true}, vol-2]}
  - sleep: 5s
  - sleep: 10s
  - sleep: 12s
  - inspect: end
