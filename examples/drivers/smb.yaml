# https://github.com/kubernetes-csi/csi-driver-smb at 95c6968057eeab711c5913fa6c26295759b6ceb3. In its checkout:
#   csilab check --driver examples/drivers/smb.yaml --manifests deploy --manifests deploy/example/storageclass-smb.yaml
command: smbplugin
network: none
multiNode: true
secrets:
  provisioner: &login {username: tester, password: test-only}
  nodeStage: *login
inline:
  attributes: {source: //smb-server/scratch, mountOptions: guest}
# Each share is a folder of {shared}. The controller mounts them too.
setUp: mkdir -p {shared}/share {shared}/scratch
pod: &pod
  volumes:
    - mountPath: /sbin/mount.cifs
      files:
        .: |
          #!/bin/sh -e
          # mount.cifs //SERVER/SHARE[/FOLDER] TARGET -o OPTIONS
          refuse() { echo "mount error($1): $2" >&2; exit 32; }
          folder="{shared}/${1#//*/}"
          case ",$4," in *,guest,* | *,password=test-only,*) ;; *) refuse 13 "Permission denied" ;; esac
          [ -d "$folder" ] || refuse 2 "No such file or directory"
          mode=rw
          # The client shows the group and the mode that the options name.
          for option in $(echo "$4" | tr , ' '); do
            case $option in
              ro) mode=ro ;;
              gid=*) chgrp -f "${option#*=}" "$folder" || true ;;
              dir_mode=*) chmod "${option#*=}" "$folder" ;;
            esac
          done
          # A CIFS mount is read-only from the start, and a remount would not reach the node. So it is prepared aside.
          aside=$(mktemp -d /run/cifs.XXXXXX)
          trap 'umount -l "$aside"; rmdir "$aside"' EXIT
          mount --bind -o "$mode" "$folder" "$aside"
          mount --bind "$aside" "$2" || exit 32
controllerPod: *pod
