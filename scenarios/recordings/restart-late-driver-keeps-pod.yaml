description: A running pod is undisturbed while a restarted kubelet waits for the driver; a final stage error then leaves it uncertain.
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - stopKubelet
  - unregisterDriver
  - fault: {call: NodeStageVolume, error: Internal, times: always}
  - startKubelet
  - await: {event: FailedMount, atLeast: 4}
  - registerDriver
  - await: {call: NodeStageVolume, atLeast: 3}
  - sleep: 1s
  - inspect: failing
  - deletePod: web
  - await: {call: ControllerUnpublishVolume, code: OK}
  - sleep: 3s
  - inspect: released
