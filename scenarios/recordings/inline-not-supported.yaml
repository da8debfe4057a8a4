description: An inline volume of a driver that allows only persistent volumes is never published.
driver: {volumeLifecycleModes: [Persistent]}
steps:
  - createPod: {name: web, volumes: [{name: scratch, inline: {}}]}
  - await: {event: FailedMount, atLeast: 4}
  - inspect: waiting
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
