apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disks}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeList
items:
  - metadata: {name: ssd-1}
    spec:
      storageClassName: disks
      capacity: {storage: 100Gi}
      accessModes: [ReadWriteOnce]
      local: {path: /mnt/ssd}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [rack-1]}]}]}}
  - metadata: {name: ssd-2}
    spec:
      storageClassName: disks
      capacity: {storage: 200Gi}
      accessModes: [ReadWriteOnce]
      local: {path: /dev/sdb, fsType: xfs}
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [rack-2]}]}]}}
  - metadata: {name: scratch}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /tmp}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue}
spec:
  replicas: 2
  template:
    spec:
      containers: [{name: queue, volumeMounts: [{name: data, mountPath: /d}]}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: disks, accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}
