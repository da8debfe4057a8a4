description: When the clean-up after a failed publish fails too, the pod still hears the driver's error.
upstream: https://github.com/kubernetes/kubernetes/pull/61147
driver: {attachRequired: false}
volumes: {data: {}}
steps:
  - fault: {call: NodePublishVolume, error: Internal, message: disk on fire}
  - hostFault: {op: rmdir, errno: ENOTEMPTY, by: kubelet}
  - createPod: {name: web, volumes: [data]}
  - await: {event: FailedMount, pod: web}
  # Under the switch the event says only "directory not empty".
  - expect: {event: FailedMount, pod: web, contains: disk on fire}
