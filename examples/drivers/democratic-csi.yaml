# https://github.com/democratic-csi/democratic-csi at 8a4a28a87f496359876655dfb0bb63715d5f2657, as local-hostpath.
# In stable/democratic-csi of https://github.com/democratic-csi/charts at 79a3c02588dfce133fcc3a1dfcdf7f15414fced8:
#   helm template democratic . -f examples/local-hostpath.yaml |
#     csilab check --driver examples/drivers/democratic-csi.yaml --manifests -
command: democratic-csi
network: none
pod:
  volumes:
    # The chart's example leaves this to be filled in. Volumes are folders on the node, and need no stand-in.
    - mountPath: /config
      files:
        driver-config-file.yaml: |
          driver: local-hostpath
          local-hostpath:
            shareBasePath: /var/lib/csi-local-hostpath
            controllerBasePath: /var/lib/csi-local-hostpath
            dirPermissionsMode: "0777"
            snapshots: {default_driver: filecopy}
