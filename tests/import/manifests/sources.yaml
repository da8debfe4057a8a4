apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  containers: [{name: reader, image: busybox, volumeMounts: [{name: copy, mountPath: /c}]}]
  volumes: [{name: copy, persistentVolumeClaim: {claimName: copy}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: copy}
spec: {storageClassName: quick, dataSource: {kind: PersistentVolumeClaim, name: restored}, resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: restored}
spec:
  storageClassName: quick
  volumeAttributesClassName: gold
  dataSourceRef: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
  resources: {requests: {storage: 2Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: tiny}
spec: {storageClassName: quick, dataSource: {kind: VolumeSnapshot, name: monday}, resources: {requests: {storage: 1Gi}}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: monday}
spec: {volumeSnapshotClassName: kept, source: {persistentVolumeClaimName: original}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: original}
spec: {storageClassName: patient, resources: {requests: {storage: 2Gi}}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: archive}
spec: {source: {volumeSnapshotContentName: tape}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotContent
metadata: {name: tape}
spec: {driver: disk.example.com, deletionPolicy: Retain, source: {snapshotHandle: snap-1}, volumeSnapshotRef: {name: archive}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: kept}
driver: disk.example.com
deletionPolicy: Retain
---
apiVersion: storage.k8s.io/v1beta1
kind: VolumeAttributesClass
metadata: {name: gold}
driverName: disk.example.com
parameters: {throughput: "500"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: patient}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: quick}
provisioner: disk.example.com
