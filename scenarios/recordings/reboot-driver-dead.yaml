description: After a power cut a driver that registers without answering is dropped, so the pod cannot go until it registers again.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - powerOff
  - registerDriver
  - startKubelet
  - await: {event: FailedMount, atLeast: 4}
  - inspect: waiting
  - deletePod: web
  - sleep: 10s
  - inspect: stuck
  - unregisterDriver
  - sleep: 2s
  - startDriver
  - registerDriver
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
