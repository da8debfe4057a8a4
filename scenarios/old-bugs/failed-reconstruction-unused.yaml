description: A pod whose publish had not yet worked is force-deleted while the kubelet is down. Its volume is unstaged before it is detached.
upstream: https://github.com/kubernetes/kubernetes/issues/101791
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: Unavailable, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, atLeast: 3}
  - sleep: 500ms
  - stopKubelet
  - deletePod: {name: web, force: true}
  # Under the switch the kubelet finds no mount, gives up on the volume and stops reporting it in use.
  - startKubelet
  - await: {call: ControllerUnpublishVolume}
  - sleep: 2s
  - inspect: detached
