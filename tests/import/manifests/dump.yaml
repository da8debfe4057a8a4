apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    namespace: prod
    uid: 11111111-0000-4000-8000-000000000001
    creationTimestamp: "2026-01-05T10:00:00Z"
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: s1, controller: true}]
    managedFields: [{manager: kubelet, operation: Update, fieldsType: FieldsV1, fieldsV1: {"f:status": {}}}]
  spec:
    nodeName: worker-a
    containers: [{name: db, image: postgres, volumeMounts: [{name: data, mountPath: /d}]}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]
  status: {phase: Running, startTime: "2026-01-05T10:00:01Z"}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-6b7c9d8f5-x2x4q
    namespace: prod
    uid: 11111111-0000-4000-8000-000000000002
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6b7c9d8f5, uid: r1, controller: true}]
  spec:
    nodeName: worker-a
    containers: [{name: web, image: nginx, volumeMounts: [{name: site, mountPath: /s}]}]
    volumes: [{name: site, persistentVolumeClaim: {claimName: site}}]
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: late, namespace: prod, uid: 11111111-0000-4000-8000-000000000003}
  spec:
    nodeName: worker-c
    containers: [{name: tool, image: busybox, volumeMounts: [{name: cache, mountPath: /c}]}]
    volumes: [{name: cache, persistentVolumeClaim: {claimName: cache}}]
  status: {phase: Pending}
- apiVersion: v1
  kind: Pod
  metadata: {name: early, namespace: prod, uid: 11111111-0000-4000-8000-000000000004}
  spec:
    nodeName: worker-b
    containers:
    - name: tool
      image: busybox
      volumeMounts: [{name: cache, mountPath: /c}, {name: kube-api-access-k8x2p, mountPath: /token, readOnly: true}]
    tolerations:
    - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
    - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
    volumes:
    - {name: cache, persistentVolumeClaim: {claimName: cache}}
    - {name: kube-api-access-k8x2p, projected: {defaultMode: 420, sources: [{serviceAccountToken: {path: token}}]}}
  status: {phase: Running}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: prod, uid: s1}
  spec:
    replicas: 2
    updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
    template:
      metadata: {creationTimestamp: null}
      spec:
        containers: [{name: db, image: postgres, volumeMounts: [{name: data, mountPath: /d}]}]
    volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data, creationTimestamp: null}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}, volumeMode: Filesystem}
      status: {phase: Pending}
  status: {replicas: 2}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: prod, uid: d1}
  spec:
    replicas: 2
    strategy: {type: Recreate}
    template:
      spec:
        containers: [{name: web, image: nginx, volumeMounts: [{name: site, mountPath: /s}]}]
        volumes: [{name: site, persistentVolumeClaim: {claimName: site}}]
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web-6b7c9d8f5
    namespace: prod
    uid: r1
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: d1, controller: true}]
  spec:
    template:
      spec:
        containers: [{name: web, image: nginx, volumeMounts: [{name: site, mountPath: /s}]}]
        volumes: [{name: site, persistentVolumeClaim: {claimName: site}}]
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0, namespace: prod, uid: c0}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}, storageClassName: standard, volumeName: pvc-c0}
  status: {phase: Bound, capacity: {storage: 8Gi}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-1, namespace: prod, uid: c1}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}, storageClassName: standard, volumeName: pvc-c1}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: site, namespace: prod, uid: c2}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1181116006400m}}, storageClassName: standard, volumeName: pvc-c2}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: cache, namespace: prod, uid: c3}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: standard, volumeName: pvc-c3}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pvc-c0, uid: v0, annotations: {pv.kubernetes.io/provisioned-by: disk.example.com}}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 8Gi}
    claimRef: {kind: PersistentVolumeClaim, name: data-db-0, namespace: prod, uid: c0}
    csi: {driver: disk.example.com, fsType: ext4, volumeHandle: disk-0}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.example.com/zone, operator: In, values: [north]}]}]}}
    persistentVolumeReclaimPolicy: Delete
    storageClassName: standard
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pvc-c3, uid: v3, annotations: {pv.kubernetes.io/provisioned-by: disk.example.com}}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    claimRef: {kind: PersistentVolumeClaim, name: cache, namespace: prod, uid: c3}
    csi: {driver: disk.example.com, fsType: ext4, volumeHandle: disk-3}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.example.com/zone, operator: In, values: [south]}]}]}}
    persistentVolumeReclaimPolicy: Delete
    storageClassName: standard
  status: {phase: Bound}
