description: The kubelet asks for the attach limit every 50 s, and fails a pod whose attach the driver refuses for want of room.
upstream: https://github.com/kubernetes/kubernetes/pull/134647
kubernetes: "1.35"
driver: {nodeAllocatableUpdatePeriodSeconds: 50}
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, error: ResourceExhausted, times: always}
  - createPod: {name: web, volumes: [data]}
  - await: {pod: web, is: Failed, within: 130s}
  - sleep: 500ms
  - expect: {event: VolumeAttachmentLimitExceeded, pod: web}
  - expect: {call: NodeGetInfo, exactly: 4}
