description: A registration whose driver does not answer fails, and is not tried again when the driver starts.
driver: {attachRequired: false, registered: false}
volumes: {data: {}}
steps:
  - stopDriver
  - registerDriver
  - await: {call: NotifyRegistrationStatus}
  - startDriver
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, atLeast: 5}
  - inspect: waiting
