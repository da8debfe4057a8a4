description: A generated workload, paced so that nothing races, with slow calls.
driver: {attachRequired: false, podInfoOnMount: true, fsGroupPolicy: None, mountGroup: true, singleNodeMultiWriter: true}
volumes: {vol-1: {fsType: ext4}, vol-2: {mountOptions: [noatime]}}
steps:
  - createPod: {name: pod-3, volumes: [{name: vol-2, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - fault: {call: NodeUnpublishVolume, when: after, hold: gate-4}
  - deletePod: pod-3
  - sleep: 5s
  - await: {held: gate-4, within: 30s}
  - createPod: {name: pod-5, volumes: [vol-1]}
  - sleep: 5s
  - await: {pod: pod-5, is: Running, within: 30s}
  - sleep: 5s
  - sleep: 12s
  - inspect: end
