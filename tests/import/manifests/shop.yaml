apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com}
spec: {podInfoOnMount: true, fsGroupPolicy: File, seLinuxMount: true}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: files.example.com}
spec: {attachRequired: false, volumeLifecycleModes: [Persistent, Ephemeral]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: fast
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: disk.example.com
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
mountOptions: [noatime]
parameters: {iops: 3000, csi.storage.k8s.io/fstype: xfs}
allowedTopologies:
  - matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [north, south]}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: export}
spec:
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteMany]
  csi: {driver: files.example.com, volumeHandle: "filer#/export", volumeAttributes: {server: filer}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: media, namespace: shop}
spec: {storageClassName: "", accessModes: [ReadWriteMany], resources: {requests: {storage: 5Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: journal, namespace: shop}
spec: {volumeMode: Block, accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1.5Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  terminationGracePeriodSeconds: 5
  securityContext: {fsGroup: 2000, fsGroupChangePolicy: OnRootMismatch}
  tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}]
  initContainers:
    - {name: prepare, image: busybox, volumeMounts: [{name: scratch, mountPath: /s}]}
    - {name: proxy, image: envoy, restartPolicy: Always}
  containers:
    - name: app
      image: nginx
      env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
      volumeMounts:
        - {name: pictures, mountPath: /p, subPath: thumbs, readOnly: true}
        - {name: scratch, mountPath: /l, subPathExpr: logs/$(POD)}
        - {name: certs, mountPath: /c}
        - {name: settings, mountPath: /etc/app}
        - {name: legacy, mountPath: /old}
      volumeDevices: [{name: journal, devicePath: /dev/j}]
  volumes:
    - {name: pictures, persistentVolumeClaim: {claimName: media, readOnly: true}}
    - {name: journal, persistentVolumeClaim: {claimName: journal}}
    - name: scratch
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}}
    - {name: certs, csi: {driver: files.example.com, volumeAttributes: {issuer: internal}}}
    - {name: settings, configMap: {name: settings}}
    - {name: legacy, nfs: {server: old, path: /}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    spec:
      containers: [{name: db, image: postgres, volumeMounts: [{name: data, mountPath: /d}]}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gallery, namespace: shop}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxSurge: 50%, maxUnavailable: 50%}}
  template:
    spec:
      containers: [{name: gallery, image: nginx, volumeMounts: [{name: media, mountPath: /m}]}]
      volumes: [{name: media, persistentVolumeClaim: {claimName: media}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: shop}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: tool, volumeDevices: [{name: journal, devicePath: /dev/j}]}]
      volumes: [{name: journal, persistentVolumeClaim: {claimName: journal}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
---
apiVersion: groupsnapshot.storage.k8s.io/v1beta1
kind: VolumeGroupSnapshot
metadata: {name: all, namespace: shop}
