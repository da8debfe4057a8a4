description: A driver that refuses the registration notice is usable all the same.
driver: {attachRequired: false, registered: false}
volumes: {data: {}}
steps:
  - fault: {call: NotifyRegistrationStatus, error: Internal, times: always}
  - registerDriver
  - sleep: 8s
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
