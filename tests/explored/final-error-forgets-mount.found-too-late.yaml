description: The kubelet forgets a mount, and restarts when its detach has begun.
driver: {stage: false}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, when: after, error: Internal, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume}
  - stopSidecar: attacher
  - deletePod: {name: web, force: true}
  - await: {attachment: data, is: Terminating, within: 60s}
  - stopKubelet
