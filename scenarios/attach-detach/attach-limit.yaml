description: A node that is full refuses a volume until another has left.
driver: {maxVolumesPerNode: 1}
volumes: {data: {}, logs: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - createPod: {name: late, volumes: [logs]}
  - await: {event: FailedAttachVolume, pod: late, contains: "ResourceExhausted"}
  - deletePod: web
  - await: {pod: late, is: Running}
