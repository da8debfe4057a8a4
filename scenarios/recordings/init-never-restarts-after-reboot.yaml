description: A pod that never restarts gets no new sandbox after a reboot, so one that had only begun stays pending, with its volume.
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - createPod:
      name: job
      restartPolicy: Never
      volumes: [{name: data, readOnly: true}]
      initContainers: [{name: setup}]
      containers: [{name: work, mounts: [{name: data, subPath: missing}]}]
  - await: {event: Failed, pod: job}
  - reboot
  - await: {call: NodePublishVolume, code: OK, atLeast: 2}
  - never: {event: SandboxChanged, pod: job, for: 10s}
  - expect: {pod: job, is: Pending}
  - inspect: stuck
