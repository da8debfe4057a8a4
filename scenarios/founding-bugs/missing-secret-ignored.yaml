description: A secret that cannot be read stops the mount, and the event names it.
upstream: https://github.com/kubernetes/kubernetes/issues/61052
driver: {attachRequired: false}
volumes: {data: {nodeStageSecret: login}}
steps:
  - createPod: {name: web, volumes: [data]}
  # Under the switch the call goes out with no credentials, and no event mentions the secret.
  - never: {call: NodeStageVolume, for: 10s}
  - expect: {event: FailedMount, contains: fetching NodeStageSecretRef default/login failed}
  - createSecret: {name: login, data: {password: Kp3-login-7w2d}}
  - await: {pod: web, is: Running}
