description: A driver that asks for it gets its tokens among the secrets of a publish.
upstream: https://github.com/kubernetes/kubernetes/pull/134826
kubernetes: "1.35"
driver: {attachRequired: false, tokenRequests: [{audience: vault}], serviceAccountTokenInSecrets: true}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, match: {secrets: {csi.storage.k8s.io/serviceAccount.tokens: "***"}}, error: Aborted}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {call: NodePublishVolume, code: Aborted}
