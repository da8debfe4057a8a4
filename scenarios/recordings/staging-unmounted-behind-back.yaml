description: The kubelet trusts its memory, so a staging mount that was removed is never made again.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - tamper: {volume: data, unmount: globalmount}
  - createPod: {name: b, volumes: [data]}
  - await: {event: FailedMount, pod: b, atLeast: 5}
  - inspect: failing
