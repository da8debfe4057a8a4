description: Each of the six capability queries of a mount fails once, each with its own text.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeGetCapabilities, error: Unavailable, message: one}
  - fault: {call: NodeGetCapabilities, error: Unavailable, message: two, skip: 1}
  - fault: {call: NodeGetCapabilities, error: Unavailable, message: three, skip: 2}
  - fault: {call: NodeGetCapabilities, error: Unavailable, message: four, skip: 3}
  - fault: {call: NodeGetCapabilities, error: Unavailable, message: five, skip: 1}
  - fault: {call: NodeGetCapabilities, error: Unavailable, message: six, skip: 2}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, contains: six}
  - inspect: failing
  - await: {pod: web, is: Running}
