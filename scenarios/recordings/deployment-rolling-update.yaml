description: A Deployment's new pod shares the staged volume of the old one, which goes only once the new one runs.
volumes: {data: {}}
steps:
  - createDeployment: {name: web, template: {volumes: [data]}}
  - await: {workload: web, is: Ready}
  - fault: {call: NodePublishVolume, hold: slow}
  - rollOut: web
  - await: {held: slow}
  - never: {pod: web-1, is: Terminating, for: 5s}
  - release: slow
  - await: {pod: web-2, is: Running}
  - await: {pod: web-1, is: Gone}
  - never: {call: NodeUnstageVolume, for: 3s}
  - inspect: rolled
