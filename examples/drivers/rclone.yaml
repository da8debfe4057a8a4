# https://github.com/veloxpack/csi-driver-rclone at 71bc90a0d2f1980d9944f70847cc78e01367d6e3. In its checkout:
#   csilab check --driver examples/drivers/rclone.yaml --manifests deploy/base
command: rcloneplugin
network: none
multiNode: true
# The remote is a folder of {shared}, through rclone's local backend.
parameters:
  remote: store
  remotePath: "{shared}/${pv.metadata.name}"
  configData: &config |
    [store]
    type = local
inline:
  attributes: {remote: store, remotePath: "{shared}/scratch", configData: *config}
pod:
  volumes:
    # Its image has this.
    - {mountPath: /etc/fuse.conf, files: {.: "user_allow_other\n"}}
