description: The namespace of a pod and its claim reaches the driver, and finds their secrets.
driver: {podInfoOnMount: true}
sidecarFlags: {provisioner: [--extra-create-metadata]}
secrets:
  shop/data-key: {stage: Zq7-stage-9f3k}
  shop/token: {token: Xw4-publish-2m8c}
  token: {wrong: Hd5-other-1r6t}
classes:
  tenant:
    parameters:
      csi.storage.k8s.io/node-stage-secret-name: ${pvc.name}-key
      csi.storage.k8s.io/node-stage-secret-namespace: ${pvc.namespace}
volumes: {shop/data: {class: tenant}}
steps:
  - createPod: {name: shop/web, volumes: [data, {name: conf, inline: {tier: gold}, nodePublishSecret: token}]}
  - await: {pod: shop/web, is: Running}
  - inspect: running
  - deletePod: shop/web
  - await: {claim: shop/data, is: Detached}
