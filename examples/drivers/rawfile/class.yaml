# The chart has no class. The driver provisions only for a pod's node.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: rawfile}
provisioner: rawfile.csi.openebs.io
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
