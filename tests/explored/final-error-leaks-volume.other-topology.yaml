description: "Found by csilab explore: no-leaked-volumes (control plane): after its claim was deleted, volume _ still exists."
kubernetes: "1.36"
seed: 19
driver: {zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
steps:
  - fault: {call: CreateVolume, when: after, error: Aborted}
  - createClaim: vol-1
  - sleep: 995ms
  - deleteNode: node-2
