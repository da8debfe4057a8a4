description: While the kubelet cannot read the mount table, it cannot rule out other references, and does not unstage.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - hostFault: {op: readMountTable, errno: EIO, by: kubelet, times: always}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - never: {call: NodeUnstageVolume, for: 1m}
  - expect: {logged: GetDeviceMountRefs check failed}
  - clearFaults
  - await: {mounts: 0}
