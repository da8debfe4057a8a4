apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: premium, dataSource: {kind: PersistentVolumeClaim, name: seed}, resources: {requests: {storage: 8Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: unfinished}
spec: {resources: {requests: {storage: <size>}}}
