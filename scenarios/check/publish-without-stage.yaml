description: A publish arrives with no stage before it, as old kubelets sent it. Refusing and serving the volume both pass.
check:
  rule: >-
    The kubelet breaks its duty to stage first, and a driver may refuse. Real kubelets have done this and data is at
    stake, so an OK with no volume at the target fails.
  harm: The pod starts on an empty directory of the node's disk, and writes its data there.
  persistent: true
bugs: [no-device-mount-without-attach]
violates: [call-order]
driver: {attachRequired: false, stage: true}
volumes: {data: {}}
steps:
  - tamper: {volume: data, mkdir: globalmount}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume}
  - deletePod: web
  - await: {pod: web, is: Gone}
