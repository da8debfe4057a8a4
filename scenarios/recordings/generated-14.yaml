description: A generated workload, paced so that nothing races, with slow calls.
driver: {fsGroupPolicy: File}
volumes: {vol-1: {fsType: ext4}, vol-2: {accessMode: ReadWriteMany}, vol-3: {mountOptions: [noatime]}}
steps:
  - createPod: {name: pod-4, volumes: [vol-3]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - fault: {call: NodeUnpublishVolume, hold: gate-5}
  - deletePod: pod-4
  - sleep: 5s
  - await: {held: gate-5, within: 30s}
  - fault: {call: NodeStageVolume, delay: 5s}
  - createPod: {name: pod-6, fsGroup: 1000, volumes: [vol-3]}
  - sleep: 5s
  - sleep: 10s
  - createPod: {name: pod-8, volumes: [{name: vol-2, readOnly: true}]}
  - sleep: 5s
  - await: {pod: pod-8, is: Running, within: 30s}
  - deletePod: pod-6
  - sleep: 5s
  - await: {pod: pod-6, is: Gone, within: 20s}
  - sleep: 12s
  - inspect: end
