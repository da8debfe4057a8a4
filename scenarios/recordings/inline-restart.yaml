description: A restarted kubelet publishes an inline volume again, and unpublishes the one whose pod went meanwhile.
driver: {podInfoOnMount: true}
steps:
  - createPod: {name: web, volumes: [{name: scratch, readOnly: true, inline: {}}]}
  - await: {pod: web, is: Running}
  - createPod: {name: old, volumes: [{name: cache, inline: {size: 1Mi}}]}
  - await: {pod: old, is: Running}
  - stopKubelet
  - deletePod: {name: old, force: true}
  - startKubelet
  - sleep: 15s
  - inspect: running
