# The mock, deployed as drivers usually are: csilab check --manifests examples/deploy --driver-cmd csilab
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: mock.csilab.test}
spec: {podInfoOnMount: true}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: mock}
provisioner: mock.csilab.test
parameters: {tier: gold}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: mock-node, namespace: mock}
spec:
  selector: {matchLabels: {app: mock-node}}
  template:
    metadata: {labels: {app: mock-node}}
    spec:
      serviceAccountName: mock-node
      containers:
        - name: driver
          image: example.test/csilab
          args: [serve, --endpoint=$(CSI_ENDPOINT), --node-id=$(NODE), --state-dir=/data, --mounts=kernel]
          env:
            - {name: CSI_ENDPOINT, value: "unix:///csi/csi.sock"}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: data, mountPath: /data}
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/mock.csilab.test/csi.sock
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registry, mountPath: /registration}
      volumes:
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/mock.csilab.test, type: DirectoryOrCreate}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
        - {name: data, hostPath: {path: /var/lib/mock, type: DirectoryOrCreate}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mock-controller, namespace: mock}
spec:
  selector: {matchLabels: {app: mock-controller}}
  template:
    metadata: {labels: {app: mock-controller}}
    spec:
      containers:
        - name: driver
          image: example.test/csilab
          # Under a node's ID it would take that node's mounts, which it cannot see, for lost.
          args: [serve, --endpoint=unix:///run/csi/socket, --node-id=controller, --state-dir=/storage, --mounts=kernel]
          volumeMounts:
            - {name: socket, mountPath: /run/csi}
            - {name: storage, mountPath: /storage}
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
          args: [--extra-create-metadata, --leader-election]
          volumeMounts: [{name: socket, mountPath: /run/csi}]
        - name: attacher
          image: registry.k8s.io/sig-storage/csi-attacher:v4.12.0
          volumeMounts: [{name: socket, mountPath: /run/csi}]
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: storage, hostPath: {path: /var/lib/mock, type: DirectoryOrCreate}}
