apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: disk.example.com
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: standard, resources: {requests: {storage: 4Gi}}}
