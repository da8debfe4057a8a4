description: A restarted kubelet registers a driver without writing its Node, whose annotation is there already.
steps:
  - stopKubelet
  - apiFault: {kind: Node, verb: write, by: kubelet, times: always}
  - startKubelet
  - sleep: 5s
  - clearFaults
  - createPod: {name: web, volumes: [{name: scratch, inline: {}}]}
  - await: {pod: web, is: Running}
