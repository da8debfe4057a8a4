description: The pod that replaces a drained one waits until a node is uncordoned. A pod that is given the node ignores the cordon.
driver: {attachRequired: false}
volumes: {data: {}, logs: {}}
steps:
  - createDeployment: {name: web, replicas: 1, template: {volumes: [data]}}
  - await: {workload: web, is: Ready}
  - drain: node-1
  - await: {event: FailedScheduling, pod: web-2, contains: 1 node(s) were unschedulable}
  - await: {call: NodeUnstageVolume, code: OK}
  - createPod: {name: agent, node: node-1, volumes: [logs]}
  - await: {pod: agent, is: Running}
  - expect: {pod: web-2, is: Pending}
  - uncordon: node-1
  - await: {pod: web-2, is: Running, within: 40s}
