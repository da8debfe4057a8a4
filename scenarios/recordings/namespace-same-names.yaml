description: Pods and claims of one name in two namespaces have nothing to do with each other.
driver: {attachRequired: false}
volumes: {data: {}, shop/data: {}}
steps:
  - fault: {call: NodeStageVolume, volume: shop/data, error: Internal, times: 2}
  - createPod: {name: web, volumes: [data]}
  - createPod: {name: shop/web, volumes: [data, {name: conf, inline: {}, nodePublishSecret: token}]}
  - await: {event: FailedMount, pod: shop/web, contains: injected fault}
  - await: {event: FailedMount, pod: shop/web, contains: failed to find the secret token in the namespace shop}
  - createSecret: {name: shop/token, data: {token: Xw4-publish-2m8c}}
  - await: {pod: shop/web, is: Running}
  - await: {pod: web, is: Running}
  - writeFile: {pod: shop/web, volume: data, path: note, content: shop}
  - deletePod: web
  - await: {call: NodeUnstageVolume, volume: data, code: OK}
  - deleteClaim: data
  - await: {claim: data, is: Gone}
  - await: {call: DeleteVolume, code: OK}
  - expect: {file: note, pod: shop/web, volume: data, content: shop}
