description: A pod that tolerates a lost node for one second is evicted within four seconds of that node's turning NotReady.
upstream: https://github.com/kubernetes/kubernetes/pull/120816
nodes: [node-1, node-2]
steps:
  - createPod: {name: web, tolerationSeconds: 1}
  - await: {pod: web, is: Running}
  - stopKubelet
  - await: {node: node-1, is: NotReady}
  - await: {pod: web, is: Terminating, within: 4s}
