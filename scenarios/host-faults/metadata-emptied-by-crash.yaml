description: A kubelet dies while it rewrites a pod's vol_data.json. If the pod goes before the next one starts, the mounts stay.
driver: {attachRequired: false}
volumes: {data: {}}
violates: [no-leaked-mounts, no-leftover-files]
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  # The restarted kubelet rewrites the staging directory's file first, and then the pod's.
  - pause: {at: during-metadata-write, skip: 1, hold: truncated}
  - restartKubelet
  - await: {held: truncated}
  - stopKubelet
  - deletePod: {name: web, force: true}
  - startKubelet
  - never: {call: NodeUnpublishVolume, for: 5m}
  - expect: {logged: failed to parse volume data file}
