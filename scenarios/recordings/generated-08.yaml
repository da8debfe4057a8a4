description: A generated workload, paced so that nothing races, with an inline volume, failing calls, slow calls, a kubelet kill.
driver: {attachRequired: false}
volumes: {vol-1: {}}
steps:
  - createPod: {name: pod-2, volumes: [{name: vol-1, subPath: dir}, {name: scratch, subPath: dir, inline: {}}]}
  - sleep: 5s
  - await: {pod: pod-2, is: Running, within: 30s}
  - fault: {call: NodeUnpublishVolume, when: after, delay: 1s}
  - fault: {call: NodeGetCapabilities, times: 4, error: Aborted}
  - stopKubelet
  - startKubelet
  - sleep: 5s
  - deletePod: pod-2
  - sleep: 5s
  - stopKubelet
  - createPod: {name: pod-3, fsGroup: 2000, volumes: [{name: scratch, inline: {}}]}
  - sleep: 5s
  - sleep: 10s
  - startKubelet
  - sleep: 5s
  - stopKubelet
  - sleep: 12s
  - inspect: end
