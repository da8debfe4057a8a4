description: A node whose kubelet stops just after it has started is still ready 47 s later.
upstream: https://github.com/kubernetes/kubernetes/pull/126287
steps:
  - restartKubelet
  - await: {registered: node-1}
  - stopKubelet
  - sleep: 45s
  - expect: {node: node-1, is: Ready}
  - await: {node: node-1, is: NotReady, within: 20s}
