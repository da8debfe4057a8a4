description: A StatefulSet's claims are spread over the zones.
driver: {attachRequired: false, zones: {node-1: a, node-2: b}}
nodes: [node-1, node-2]
classes: {zonal: {}}
steps:
  - createClaim: {name: data-db-0, class: zonal}
  - await: {claim: data-db-0, is: Bound}
  - createClaim: {name: data-db-1, class: zonal}
  - await: {claim: data-db-1, is: Bound}
  - createClaim: {name: logs, class: zonal}
  - await: {claim: logs, is: Bound}
