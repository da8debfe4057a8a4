description: A class names each claim's secret by a template, in a namespace of its own.
classes:
  vault:
    parameters:
      csi.storage.k8s.io/node-stage-secret-name: ${pvc.name}-${pvc.annotations['team']}
      csi.storage.k8s.io/node-stage-secret-namespace: storage
volumes: {data: {class: vault, annotations: {team: blue}}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, pod: web, contains: "the secret data-blue in the namespace storage"}
  - createSecret: {name: storage/data-blue, data: {key: open-sesame}}
  - await: {pod: web, is: Running}
