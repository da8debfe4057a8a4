description: A republish that fails three times is retried until it succeeds, each time with the pod's token.
driver: {attachRequired: false, requiresRepublish: true, tokenRequests: [{audience: vault}]}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: Unavailable, skip: 2, times: 3}
  - createPod: {name: web, volumes: [data]}
  - await: {call: NodePublishVolume, code: Unavailable, atLeast: 3}
  - await: {call: NodePublishVolume, code: OK, atLeast: 3}
  - sleep: 2s
  - inspect: running
  - deletePod: web
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
