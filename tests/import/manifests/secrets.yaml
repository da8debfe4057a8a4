apiVersion: v1
kind: Secret
metadata:
  name: login
  namespace: storage
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"kind":"Secret","stringData":{"password":"hidden-applied"}}'
data: {password: aGlkZGVuLWRhdGE=}
stringData: {user: hidden-user}
---
apiVersion: v1
kind: Secret
metadata: {name: unrelated}
stringData: {token: hidden-unrelated}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: smb}
provisioner: files.example.com
mountOptions: ["username=me,password=hidden,option,vers=3.0", noperm]
parameters:
  csi.storage.k8s.io/provisioner-secret-name: login
  csi.storage.k8s.io/provisioner-secret-namespace: storage
  csi.storage.k8s.io/node-stage-secret-name: ${pvc.annotations['team']}-key
  csi.storage.k8s.io/node-stage-secret-namespace: ${pvc.namespace}
  adminPassword: hidden-parameter
  note: opens with hidden-data
  secretName: login
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: home
  annotations: {team: blue, memo: hidden-annotation}
spec: {storageClassName: smb}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: bucket}
spec:
  csi:
    driver: files.example.com
    volumeHandle: smb://me:hidden-handle@filer/share
    volumeAttributes: {options: "--region x --s3-secret-key hidden-flag", config: '{"token": "hidden-json"}'}
    nodePublishSecretRef: {name: login, namespace: storage}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - name: web
      env: [{name: DB_PASSWORD, value: hidden-env}]
      volumeMounts: [{name: home, mountPath: /h, subPathExpr: $(DB_PASSWORD)}, {name: keys, mountPath: /k}]
  volumes:
    - {name: home, persistentVolumeClaim: {claimName: home}}
    - {name: keys, csi: {driver: files.example.com, volumeAttributes: {accessKey: hidden-inline}, nodePublishSecretRef: {name: absent}}}
