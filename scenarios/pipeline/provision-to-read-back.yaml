description: A claim is provisioned, attached and mounted; one pod writes, the next reads; then all is undone in reverse.
upstream: https://github.com/kubernetes/kubernetes/issues/64927
steps:
  - createClaim: {name: data, mountOptions: [noatime]}
  - await: {claim: data, is: Bound}
  - createPod: {name: writer, volumes: [data]}
  - await: {pod: writer, is: Running}
  - writeFile: {pod: writer, volume: data, path: data, content: hello world}
  - deletePod: writer
  - await: {call: ControllerUnpublishVolume, code: OK}
  - createPod: {name: reader, volumes: [data]}
  - await: {pod: reader, is: Running}
  - expect: {file: data, pod: reader, volume: data, content: hello world}
  - deleteClaim: data
  # The claim is protected while a pod uses it.
  - never: {call: DeleteVolume, for: 1m}
  - deletePod: reader
  - await: {call: DeleteVolume, code: OK}
  - expect: {claim: data, is: Gone}
  - expect:
      calls: [CreateVolume, ControllerPublishVolume, ControllerUnpublishVolume, ControllerPublishVolume, ControllerUnpublishVolume, DeleteVolume]
