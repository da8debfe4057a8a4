description: A generated workload, paced so that nothing races, with two nodes, failing calls.
driver: {attachRequired: false}
nodes: [node-1, node-2]
volumes: {vol-1: {}}
unused: [12]
steps:
  - fault: {call: NodePublishVolume, skip: 1, times: 2, error: DeadlineExceeded}
  - createPod: {name: pod-2, node: node-2, fsGroup: 1000, volumes: [vol-1]}
  - sleep: 5s
  - createPod: {name: pod-3, node: node-2, volumes: [{name: vol-1, subPath: dir}]}
  - sleep: 5s
  - await: {pod: pod-3, is: Running, within: 30s}
  - createPod: {name: pod-4, node: node-2, fsGroup: 2000, volumes: [{name: vol-1, readOnly: true}]}
  - sleep: 5s
  - await: {pod: pod-4, is: Running, within: 30s}
  - deletePod: pod-2
  - sleep: 5s
  - fault: {call: NodeGetInfo, times: always, when: after, error: Unavailable}
  - clearFaults
  - sleep: 12s
  - inspect: end
