description: A publish arrives with no stage before it, as old kubelets sent it. Refusing and serving the volume both pass.
check:
  rule: OK must mean that the volume is at the target. The staging path of a volume that is not staged is an empty directory.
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
  - sleep: 5s
  - deletePod: web
  - await: {pod: web, is: Gone}
