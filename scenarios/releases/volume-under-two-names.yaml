description: A pod that has one claim under two names starts, and sees the same files under both.
upstream: https://github.com/kubernetes/kubernetes/pull/122140
kubernetes: "1.35"
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod: {name: web, volumes: [data, {name: second, claim: data}]}
  - await: {pod: web, is: Running, within: 20s}
  - writeFile: {pod: web, volume: data, path: note, content: hello}
  - expect: {file: note, pod: web, volume: second, content: hello}
  - expect: {call: NodePublishVolume, exactly: 1}
  - inspect: running
