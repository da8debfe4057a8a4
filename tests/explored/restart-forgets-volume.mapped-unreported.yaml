description: A kubelet that could not reconstruct a raw device stops reporting it, and the next one maps it unreported.
volumes: {data: {volumeMode: Block}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - hostFault: {op: write, errno: ENOSPC}
  - restartKubelet
  - sleep: 1s
  - fault: {call: NodeUnstageVolume, delay: 3s}
  - apiFault: {verb: write, kind: Node, by: kubelet, times: always}
  - reboot
  - await: {call: NodePublishVolume, atLeast: 2}
  - deletePod: web
  - await: {call: NodeUnstageVolume}
  - sleep: 4s
