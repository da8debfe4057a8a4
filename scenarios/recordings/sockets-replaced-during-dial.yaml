description: A kubelet that is dialling a dead socket reaches the new one, and then registers the driver a second time.
driver: {attachRequired: false}
steps:
  - createPod: {name: web}
  - await: {pod: web, is: Ready}
  - powerOff: {keepSockets: true}
  - startKubelet
  - await: {pod: web, is: Ready}
  - startDriver
  - registerDriver
  - await: {call: NodeGetInfo, code: OK, atLeast: 3, within: 20s}
  - sleep: 3s
