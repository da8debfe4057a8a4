description: A generic ephemeral volume is provisioned for its pod, and is deleted after it.
driver: {podInfoOnMount: true}
sidecarFlags: {provisioner: [--extra-create-metadata]}
classes: {late: {volumeBindingMode: WaitForFirstConsumer}}
steps:
  - createPod: {name: shop/web, scheduled: true, volumes: [{name: scratch, ephemeral: {class: late, size: 2Gi}}]}
  - await: {pod: shop/web, is: Running}
  - expect: {claim: shop/web-scratch, is: Bound}
  - inspect: running
  - deletePod: shop/web
  - await: {claim: shop/web-scratch, is: Gone}
  - await: {call: DeleteVolume, code: OK}
