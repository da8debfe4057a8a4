version: 1
description: Every key of the driver, a class, a claim and a pod, and the steps that act on them.
upstream: https://example.com/report
check: {rule: Keep the data., harm: The data is lost., warning: false, persistent: true}
seed: 7
driver:
  name: released.csilab.test
  attachRequired: true
  stage: true
  registered: true
  podInfoOnMount: true
  requiresRepublish: false
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
  mountGroup: false
  singleNodeMultiWriter: true
  strict: true
  tokenRequests: [{audience: vault, expirationSeconds: 600}]
  expansion: Both
  onlineExpansion: true
  stats: true
  maxVolumesPerNode: 9
  zones: {one: a, two: b}
  registrarRestarts: true
nodes: [one, two]
secrets: {creds: {password: test-only}, storage/annotated: {by-annotation: test-only}}
classes:
  zonal:
    parameters:
      csi.storage.k8s.io/node-stage-secret-name: ${pvc.annotations['secret']}
      csi.storage.k8s.io/node-stage-secret-namespace: storage
    reclaimPolicy: Retain
    volumeBindingMode: WaitForFirstConsumer
    allowedTopologies: [{topology.released.csilab.test/zone: b}]
    mountOptions: [nodev]
    allowVolumeExpansion: true
  near: {allowedTopologies: [{topology.released.csilab.test/zone: a}], allowVolumeExpansion: true}
attributesClasses: {gold: {tier: gold}}
volumes:
  data:
    accessMode: ReadWriteOnce
    volumeMode: Filesystem
    fsType: xfs
    mountOptions: [noatime]
    parameters: {type: ssd}
    provisionerSecret: creds
    controllerPublishSecret: creds
    nodeStageSecret: creds
    nodePublishSecret: creds
    controllerExpandSecret: creds
    nodeExpandSecret: creds
    size: 2Gi
    class: near
    attributesClass: gold
  late: {class: zonal, annotations: {secret: annotated}}
  old: {handle: disk-1, volumeMode: Block}
  disk: {local: Directory}
steps:
  - createSecret: {name: login, data: {token: test-only}}
  - createPod:
      name: web
      node: one
      fsGroup: 2000
      fsGroupChangePolicy: OnRootMismatch
      restartPolicy: OnFailure
      volumes: [data, old, {name: disk, subPath: logs}, {name: scratch, inline: {kind: tmp}, nodePublishSecret: login, readOnly: true}]
  - await: {pod: web, is: Running, within: 5m}
  - writeFile: {pod: web, volume: data, path: note, content: hello}
  - expect: {mounts: 1, volume: data, pod: web, node: one}
  - expect: {path: mount, is: Mounted, volume: data, pod: web, node: one}
  - restartContainer: web
  - expandClaim: {name: data, size: 3Gi}
  - await: {claim: data, resize: NodeResizePending}
  - createAttributesClass: {name: silver, parameters: {tier: silver}}
  - modifyClaim: {name: data, attributesClass: silver}
  - await: {claim: data, size: 3Gi, attributesClass: silver}
  - await: {file: note, pod: web, volume: data, content: hello}
  - createSnapshot: {name: backup, volume: data, parameters: {depth: full}, deletionPolicy: Delete, secret: creds}
  - await: {snapshot: backup, is: Ready}
  - await: {event: SnapshotReady, snapshot: backup}
  - createClaim: {name: restored, fromSnapshot: backup, class: near, size: 3Gi}
  - createClaim: {name: copy, cloneOf: data, class: near, size: 3Gi}
  - createClaim: spare
  - createPod: {name: reader, node: one, fsGroup: 3000, volumes: [restored, copy]}
  - await: {pod: reader, is: Running}
  - expect: {file: note, pod: reader, volume: restored, content: hello, group: 3000}
  - expect: {file: note, pod: reader, volume: copy, content: hello}
  - expect: {claim: late, is: Pending}
  - createPod: {name: far, node: two, volumes: [late]}
  - await: {pod: far, is: Running}
  - expect: {event: ProvisioningSucceeded, claim: late, exactly: 1}
  - inspect: busy
  - exitContainer: {name: web, code: 0}
  - await: {pod: web, is: Succeeded}
  - deletePod: {name: reader, force: true}
  - deletePod: far
  - deleteSnapshot: backup
  - deleteClaim: spare
  - await: {claim: spare, is: Gone}
  - deleteSecret: login
