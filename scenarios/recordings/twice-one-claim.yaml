description: A pod that has one claim under two names gets one mount, for one of the names, and never starts.
upstream: https://github.com/kubernetes/kubernetes/issues/127004
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data, {name: second, claim: data}]}
  - await: {call: NodePublishVolume, code: OK}
  - sleep: 8s
  - inspect: mounted
  - restartKubelet
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - sleep: 8s
  - expect: {event: FailedMount, pod: web, contains: Unable to attach, exactly: 0}
  - expect: {pod: web, is: Pending}
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 3s
  - inspect: released
