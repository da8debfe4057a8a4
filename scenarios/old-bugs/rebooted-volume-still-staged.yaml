description: A pod is replaced while its node is off, and the driver registers late. The new pod's volume is staged before it is published.
upstream: https://github.com/kubernetes/kubernetes/issues/117513
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - deletePod: {name: web, force: true}
  - createPod: {name: next, volumes: [data]}
  # Under the switch the old pod's directory makes the volume count as staged.
  - startKubelet
  - sleep: 6s
  - startDriver
  - registerDriver
  - await: {call: NodePublishVolume, atLeast: 2}
  - sleep: 1s
