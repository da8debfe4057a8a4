# https://github.com/kubernetes-csi/csi-driver-iscsi at 2cd66b8e3bd9f6e64825ee953315c5e4b3b24adf.
# In its checkout, as root:
#   csilab check --driver examples/drivers/iscsi.yaml --manifests deploy
command: iscsiplugin
network: none
multiNode: true
fsType: ext4
volumes:
  - {handle: a, attributes: {targetPortal: 127.0.0.1, portals: "[]", iqn: "iqn.2026-01.test:a", lun: "0"}}
  - {handle: b, attributes: {targetPortal: 127.0.0.1, portals: "[]", iqn: "iqn.2026-01.test:b", lun: "0"}}
inline:
  attributes: {targetPortal: 127.0.0.1, portals: "[]", iqn: "iqn.2026-01.test:scratch", lun: "0"}
# Each target has one LUN, a file in {shared}, and a session is a loop device. The node gets a /dev of its own, so that
# no link is made in the machine's.
setUp: >-
  sh -ec 'cd {shared}; truncate -s 64M a b scratch;
  mkdir -p {state}/iscsi/dev; cp -a /dev/null /dev/zero /dev/urandom /dev/loop-control {state}/iscsi/dev'
pod:
  volumes:
    - {mountPath: /dev, hostPath: /iscsi/dev}
    # As on a node, a reboot ends the sessions.
    - {mountPath: /run/sessions, hostPath: /run/sessions}
    - mountPath: /sbin/iscsiadm
      files:
        .: |
          #!/bin/sh -e
          for word; do case $word in iqn.*) iqn=$word ;; esac; done
          session=/run/sessions/$iqn link=/dev/disk/by-path/ip-127.0.0.1:3260-iscsi-$iqn-lun-0
          case "$*" in
            "-m iface -o show"*) echo "iface.transport_name = tcp" ;;
            "-m session") ls /run/sessions | sed 's/^/tcp: [1] 127.0.0.1:3260,1 /' | grep . || exit 21 ;;
            *" -R") [ -e "$session" ] || exit 21 ;;
            *" -l")
              [ ! -e "$session" ] || exit 15
              [ -f "{shared}/${iqn#*:}" ] || exit 21
              # Another process may take the free device first.
              until
                device=$(losetup --find)
                [ -b "$device" ] || mknod "$device" b $(tr : ' ' <"/sys/block/${device#/dev/}/dev")
                losetup "$device" "{shared}/${iqn#*:}"
              do sleep 0.1; done
              mkdir -p "${link%/*}"
              ln -sfn "$device" "$link"
              touch "$session" ;;
            *" -u")
              [ -e "$session" ] || exit 21
              losetup --detach "$(readlink "$link")"
              rm "$link" "$session" ;;
          esac
    # The driver takes only a device whose transport is iSCSI.
    - mountPath: /usr/bin/lsblk
      files:
        .: |
          #!/bin/sh -e
          # lsblk -rn -o NAME,KNAME,PKNAME,HCTL,TYPE,TRAN,SIZE DEVICE
          device=$(realpath "$4")
          for session in $(ls /run/sessions); do
            if [ "$(readlink /dev/disk/by-path/*-"$session"-lun-0)" = "$device" ]; then
              exec echo "${device#/dev/} ${device#/dev/}  99:0:0:0 disk iscsi 64M"
            fi
          done
          echo "lsblk: $4: not a block device" >&2
          exit 32
