description: If the pod's volume directory cannot be removed, its vol_data.json is gone already, so no retry can start.
driver: {attachRequired: false}
volumes: {data: {}}
violates: [converges]
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - hostFault: {op: rmdir, errno: EIO, by: kubelet}
  - deletePod: web
  - await: {logged: UnmountVolume.NewUnmounter failed}
  - never: {pod: web, is: Gone, for: 10m}
  - expect: {call: NodeUnpublishVolume, exactly: 1}
