description: A generated workload, paced so that nothing races, with failing calls, slow calls, a driver kill.
driver: {attachRequired: false, singleNodeMultiWriter: true}
volumes: {vol-1: {}}
unused: [4, 8]
steps:
  - fault: {call: NodeGetCapabilities, error: Internal}
  - stopDriver
  - startDriver
  - fault: {call: ControllerPublishVolume, when: after, error: DeadlineExceeded}
  - createPod: {name: pod-2, volumes: [vol-1]}
  - sleep: 5s
  - sleep: 15s
  - fault: {call: NodePublishVolume, delay: 1s}
  - deletePod: pod-2
  - sleep: 5s
  - await: {pod: pod-2, is: Gone, within: 20s}
  - sleep: 12s
  - inspect: end
