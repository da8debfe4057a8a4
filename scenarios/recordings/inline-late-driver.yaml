description: An inline volume waits for its driver; without pod info the driver is not told that it is ephemeral.
driver: {registered: false}
steps:
  - createPod: {name: web, volumes: [{name: scratch, inline: {size: 1Mi}}]}
  - await: {event: FailedMount, atLeast: 4}
  - inspect: waiting
  - registerDriver
  - await: {pod: web, is: Running}
  - inspect: running
