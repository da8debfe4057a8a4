---
# Source: disk/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: disk
  annotations:
---
# Source: disk/templates/empty.yaml
---
# Source: disk/templates/driver.yaml
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: disk.example.com}
spec: {attachRequired: true}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: files.example.com}
spec: {attachRequired: false}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk}
provisioner: disk.example.com
parameters:
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: nightly}
driver: disk.example.com
deletionPolicy: Retain
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: files-node}
spec:
  template:
    spec:
      containers:
        - name: registrar
          image: example.com/csi-node-driver-registrar:v2
          args: [--kubelet-registration-path=/var/lib/kubelet/plugins/files.example.com/csi.sock]
      volumes: [{name: pods, hostPath: {path: /var/lib/kubelet}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: files-controller}
spec:
  template:
    spec:
      containers:
        - {name: provisioner, image: "example.com/csi-provisioner:v5", args: [--timeout=20m]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: disk-controller}
spec:
  template:
    spec:
      containers:
        - {name: plugin, image: example.com/disk, args: [--endpoint=unix:///csi/csi.sock, --name=disk.example.com]}
        - name: provisioner
          image: example.com/csi-provisioner:v5
          args: [--csi-address=$(ADDRESS), --timeout, $(TIMEOUT), --extra-create-metadata, --enable-capacity, -v=2]
          env: [{name: ADDRESS, value: /csi/csi.sock}, {name: TIMEOUT, value: 60s}]
        - {name: attacher, image: "example.com/csi-attacher:v4", args: [--timeout=soon, --worker-threads=3]}
