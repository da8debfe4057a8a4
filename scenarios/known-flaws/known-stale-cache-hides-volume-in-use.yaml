description: A kubelet whose cached Node still lists a volume as in use does not report it again, so it is detached while mounted.
violates: [call-order]
volumes: {data: {}}
steps:
  - createPod: {name: first, volumes: [data]}
  - await: {pod: first, is: Running}
  - deletePod: first
  - await: {pod: first, is: Gone}
  - restartKubelet
  - cacheFault: {kind: Node, by: kubelet, delay: 20s}
  - createPod: {name: second, volumes: [data]}
  - await: {pod: second, is: Running}
  - fault: {call: NodeUnpublishVolume, hold: slow}
  - deletePod: second
  - sleep: 5s
