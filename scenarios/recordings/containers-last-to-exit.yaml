description: A pod's volume stays until the last of its containers has exited, and one failure among them fails the pod.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: job
      restartPolicy: Never
      volumes: [data]
      containers: [{name: work, mounts: [data]}, {name: watch}]
  - await: {pod: job, is: Ready}
  - exitContainer: {name: job, container: work, code: 1}
  - never: {call: NodeUnpublishVolume, for: 6s}
  - expect: {pod: job, is: Running}
  - exitContainer: {name: job, container: watch}
  - await: {pod: job, is: Failed, within: 15s}
  - await: {call: NodeUnstageVolume, code: OK, within: 15s}
  - sleep: 2s
  - inspect: ended
