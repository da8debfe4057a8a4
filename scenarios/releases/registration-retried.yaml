description: A driver whose first NodeGetInfo fails is registered all the same.
upstream: https://github.com/kubernetes/kubernetes/pull/133335
kubernetes: "1.36"
driver: {attachRequired: false, registered: false}
steps:
  - fault: {call: NodeGetInfo, error: Internal}
  - registerDriver
  - await: {registered: node-1, within: 10s}
