# https://github.com/kubernetes-csi/csi-driver-host-path, v1.18.0 and 8 later commits,
# at 1f2b2e64d01e8dd93e1f2e8fa6efcda7280208f2. In its checkout:
#
#   csilab check --driver examples/drivers/host-path.yaml \
#     --manifests deploy/kubernetes-latest --manifests examples/csi-storageclass.yaml
#
# Its block volumes are loop devices, so run it as root.
command: hostpathplugin
network: none
inline: {}
block: true
