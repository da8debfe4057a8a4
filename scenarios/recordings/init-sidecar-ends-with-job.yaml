description: A sidecar is started again while its pod's container runs, and is stopped once that has succeeded.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: job
      restartPolicy: Never
      terminationGracePeriodSeconds: 8
      volumes: [data]
      initContainers: [{name: proxy, restartPolicy: Always, mounts: [data], ignoresSigterm: true}]
      containers: [{name: work}]
  - await: {pod: job, is: Ready}
  - exitContainer: {name: job, container: proxy, code: 1}
  - await: {event: Started, pod: job, contains: proxy, atLeast: 2, within: 15s}
  - sleep: 3s
  - exitContainer: job
  - never: {call: NodeUnpublishVolume, for: 7s}
  - await: {call: NodeUnstageVolume, code: OK, within: 12s}
  - await: {pod: job, is: Succeeded, within: 15s}
