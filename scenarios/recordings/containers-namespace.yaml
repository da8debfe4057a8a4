description: A pod's namespace reaches the driver, and is where its claims and its inline volume's secret are looked for.
driver: {attachRequired: false, podInfoOnMount: true, tokenRequests: [{audience: vault}]}
secrets: {shop/login: {password: open-sesame}}
volumes: {shop/data: {}, shop/other: {}}
steps:
  - createPod:
      name: shop/web
      volumes: [data, {name: conf, inline: {k: v}, nodePublishSecret: login}]
  - await: {pod: shop/web, is: Running}
  - inspect: running
  - deleteClaim: shop/other
  - await: {claim: shop/other, is: Gone}
  - createPod: {name: shop/early, volumes: [other]}
  - await: {event: FailedMount, pod: shop/early, contains: error processing PVC shop/other}
  - deletePod: shop/web
  - await: {pod: shop/web, is: Gone}
  - await: {call: NodeUnstageVolume, code: OK}
