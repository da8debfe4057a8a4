description: The kubelet trusts a staging mount that has gone stale (ESTALE), so new pods fail until the last old one goes.
driver: {attachRequired: false}
volumes: {data: {accessMode: ReadWriteMany}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {volume: data, stale: globalmount, errno: ESTALE}
  - createPod: {name: next, volumes: [data]}
  - await: {event: FailedMount, pod: next, contains: stale file handle, atLeast: 5}
  - expect: {call: NodeStageVolume, exactly: 1}
  - deletePod: web
  - deletePod: next
  - await: {mounts: 0}
