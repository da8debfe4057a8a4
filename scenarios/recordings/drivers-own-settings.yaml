description: Each of a pod's two drivers is called by its own settings, and by its own sidecars with their own flags.
drivers:
  nfs.csilab.test:
    attachRequired: false
    stage: false
    podInfoOnMount: true
    sidecarFlags: {provisioner: [--extra-create-metadata]}
classes: {nfs: {driver: nfs.csilab.test}}
volumes: {data: {}, files: {class: nfs}}
steps:
  - createPod: {name: web, volumes: [data, files, {name: conf, inline: {tier: gold}, driver: nfs.csilab.test}]}
  - await: {pod: web, is: Running}
  - inspect: running
  - expect: {call: ControllerPublishVolume, driver: nfs.csilab.test, exactly: 0}
  - expect: {call: NodePublishVolume, driver: nfs.csilab.test, exactly: 2}
  - deletePod: web
  - await: {claim: data, is: Detached}
  - deleteClaim: files
  - await: {call: DeleteVolume, driver: nfs.csilab.test, code: OK}
