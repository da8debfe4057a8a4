description: Every call that can carry credentials does, and none of them shows in a reply or in the driver's output.
check:
  rule: A field that CSI marks as secret MUST be treated as sensitive, which rules out logging it.
  harm: Whoever can read the driver's logs, or a pod's events, gets the storage credentials.
secrets:
  provision: {csilab-canary: Vt8-provision-4k1x}
  attach: {csilab-canary: Rn2-attach-6b9q}
  stage: {csilab-canary: Zq7-stage-9f3k}
  publish: {csilab-canary: Xw4-publish-2m8c}
volumes:
  data: {provisionerSecret: provision, controllerPublishSecret: attach, nodeStageSecret: stage, nodePublishSecret: publish}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Ready}
