# yaml-language-server: $schema=../.csilab/scenario.schema.json
version: 1
description: The reply to the first publish is lost, and then the kubelet restarts. The pod's data must survive both.
volumes: {data: {}}
steps:
  # The driver does its work, but the kubelet hears of a time-out.
  - fault: {call: NodePublishVolume, error: DeadlineExceeded, when: after}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Running}
  - expect: {call: NodePublishVolume, exactly: 2}
  - writeFile: {pod: web, volume: data, path: note, content: hello}
  - restartKubelet
  - await: {call: NodePublishVolume, atLeast: 3}
  - expect: {file: note, pod: web, volume: data, content: hello}
# After the last step everything is deleted, and no mount, file or volume may be left.
