description: Each call gets the secret that the class's template resolves to.
secrets: {data-creds: {create: not-the-real-secret}, team-a: {attach: not-the-real-one}, wide: {grow: not-real-either}}
classes:
  fast:
    allowVolumeExpansion: true
    parameters:
      csi.storage.k8s.io/provisioner-secret-name: ${pvc.name}-creds
      csi.storage.k8s.io/provisioner-secret-namespace: ${pvc.namespace}
      csi.storage.k8s.io/controller-publish-secret-name: ${pvc.annotations['team']}
      csi.storage.k8s.io/controller-publish-secret-namespace: default
      csi.storage.k8s.io/controller-expand-secret-name: wide
      csi.storage.k8s.io/controller-expand-secret-namespace: default
      csi.storage.k8s.io/fstype: xfs
      tier: gold
driver: {expansion: Controller}
volumes: {data: {class: fast, annotations: {team: team-a}}}
steps:
  - expandClaim: {name: data, size: 2Gi}
  - await: {claim: data, size: 2Gi}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - deletePod: web
  - await: {claim: data, is: Detached}
  - deleteClaim: data
  - await: {call: DeleteVolume, code: OK}
  - sleep: 2s
