description: A kubelet killed during an unpublish sends it again.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - fault: {call: NodeUnpublishVolume, hold: gate, when: after}
  - deletePod: web
  - await: {held: gate}
  - stopKubelet
  - release: gate
  - sleep: 1s
  - inspect: down
  - startKubelet
  - await: {pod: web, is: Gone}
  - sleep: 5s
  - inspect: released
