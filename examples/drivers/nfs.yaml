# https://github.com/kubernetes-csi/csi-driver-nfs at d3b27c00743a5317325107c1d2fb8fd4cf057a16. In its checkout:
#   csilab check --driver examples/drivers/nfs.yaml --manifests deploy
command: nfsplugin
network: none
multiNode: true
# The server's export is {shared}. The controller mounts it too.
pod: &pod
  volumes:
    - mountPath: /sbin/mount.nfs
      files:
        .: |
          #!/bin/sh -e
          # mount.nfs SERVER:PATH TARGET -o OPTIONS
          folder="{shared}${1#*:}"
          [ -d "$folder" ] || { echo "mount.nfs: mounting $1 failed: No such file or directory" >&2; exit 32; }
          case ",$4," in *,ro,*) mode=ro ;; *) mode=rw ;; esac
          # An NFS mount is read-only from the start, and a remount would not reach the node. So it is prepared aside.
          aside=$(mktemp -d /run/nfs.XXXXXX)
          trap 'umount -l "$aside"; rmdir "$aside"' EXIT
          mount --bind -o "$mode" "$folder" "$aside"
          mount --bind "$aside" "$2" || exit 32
controllerPod: *pod
