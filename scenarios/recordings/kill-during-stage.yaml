description: A kubelet killed during a stage stages again; the first call finishes on its own.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodeStageVolume, hold: gate, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {held: gate}
  - stopKubelet
  - release: gate
  - sleep: 1s
  - inspect: down
  - startKubelet
  - await: {pod: web, is: Running}
  - inspect: running
