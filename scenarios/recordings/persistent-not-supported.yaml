description: A claim of a driver that allows only inline volumes is staged but never published.
driver: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, atLeast: 4}
  - inspect: waiting
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
