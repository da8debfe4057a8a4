description: A kubelet backs off from a dead registration socket, and a new socket at that path has to wait for the back-off.
upstream: https://github.com/kubernetes-csi/node-driver-registrar/issues/206
driver: {attachRequired: false}
steps:
  - createPod: {name: web}
  - await: {pod: web, is: Ready}
  - powerOff: {keepSockets: true}
  - startKubelet
  - await: {pod: web, is: Ready}
  - sleep: 82s
  - startDriver
  - registerDriver
  - never: {registered: node-1, for: 6s}
  - await: {registered: node-1, within: 15s}
  - sleep: 3s
