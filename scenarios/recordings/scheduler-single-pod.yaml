description: The scheduler keeps a second pod from a ReadWriteOncePod claim until the first has gone.
driver: {attachRequired: false, singleNodeMultiWriter: true}
volumes: {data: {accessMode: ReadWriteOncePod}}
steps:
  - createPod: {name: a, scheduled: true, volumes: [data]}
  - await: {pod: a, is: Running}
  - createPod: {name: b, scheduled: true, volumes: [data]}
  - await: {event: FailedScheduling, pod: b, contains: ReadWriteOncePod access mode}
  - never: {event: FailedMount, for: 5s}
  - deletePod: a
  - await: {pod: b, is: Running, within: 40s}
