version: 1
command: csilab serve --endpoint {endpoint} --node-id {node} --state-dir {shared} --mounts kernel --mount-programs --flaw ignores-read-only
controllerCommand: csilab serve --endpoint unix://{socket} --node-id {node} --state-dir {shared} --mounts kernel --call-log controller.jsonl
setUp: sh -c 'echo $WORD {state} > set-up'
tearDown: sh -c 'echo {kubeletRoot} > torn-down'
env: {WORD: hello}
kubeletRoot: /var/lib/kubelet
csiDriver:
  attachRequired: true
  podInfoOnMount: true
  requiresRepublish: false
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: vault, expirationSeconds: 600}]
parameters: {type: ssd}
snapshotParameters: {depth: full}
mutableParameters: {iops: "500"}
fsType: xfs
mountOptions: [noatime]
secrets:
  provisioner: {provisioner: test-only}
  controllerPublish: {controllerPublish: test-only}
  nodeStage: {nodeStage: test-only}
  nodePublish: {nodePublish: test-only}
  controllerExpand: {controllerExpand: test-only}
  nodeExpand: {nodeExpand: test-only}
  snapshotter: {snapshotter: test-only}
inline: {attributes: {kind: tmp}, readOnly: false}
block: true
multiNode: true
startTimeout: 2m
callTimeout: 2m
grace: 100ms
expectedFailures: [enforces-read-only]
