description: A generated workload, paced so that nothing races, with failing calls, slow calls, a kubelet kill.
driver: {attachRequired: false}
volumes: {vol-1: {fsType: ext4}, vol-2: {accessMode: ReadWriteMany}}
unused: [1, 25]
steps:
  - fault: {call: ControllerUnpublishVolume, error: Internal}
  - sleep: 500ms
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - fault: {call: NodeStageVolume, when: after, hold: gate-3}
  - createPod: {name: pod-4, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {held: gate-3, within: 30s}
  - fault: {call: NodeStageVolume, hold: gate-5}
  - createPod: {name: pod-6, volumes: [vol-1, {name: vol-2, readOnly: true}]}
  - sleep: 5s
  - await: {held: gate-5, within: 30s}
  - deletePod: pod-6
  - sleep: 5s
  - release: gate-3
  - sleep: 500ms
  - deletePod: pod-4
  - sleep: 5s
  - sleep: 500ms
  - release: gate-5
  - createPod: {name: pod-7, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-7, is: Running, within: 30s}
  - fault: {call: ControllerUnpublishVolume, error: Aborted}
  - deletePod: pod-7
  - sleep: 5s
  - sleep: 12s
  - inspect: end
