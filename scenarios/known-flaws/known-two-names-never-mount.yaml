description: A pod has one claim under two names. Only one of them counts as mounted, so it never starts, and no event says why.
upstream: https://github.com/kubernetes/kubernetes/issues/127004
violates: [converges]
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data, {name: logs, claim: data}]}
  - await: {call: NodePublishVolume, code: OK}
