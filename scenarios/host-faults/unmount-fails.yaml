description: A subPath that cannot be unmounted holds back the unpublish, and no event says so.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [{name: data, subPath: logs}]}
  - await: {pod: web, is: Running}
  - hostFault: {op: unmount, errno: EBUSY, path: volume-subpaths, times: always}
  - deletePod: web
  - never: {call: NodeUnpublishVolume, for: 1m}
  - expect: {logged: error cleaning subPath mounts}
  - expect: {event: FailedMount, exactly: 0}
  - clearFaults
  - await: {pod: web, is: Gone}
