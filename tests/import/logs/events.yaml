# The events of shop/db-0 in busy-node.log, and then of its successor on another node.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Event, reason: Scheduled, eventTime: "2025-12-31T22:59:40.010000Z", firstTimestamp: null,
   involvedObject: &first {kind: Pod, namespace: shop, name: db-0, uid: 5b0e4c1a-7d52-4f0b-9d3e-2a6c8e1f7b94},
   message: Successfully assigned shop/db-0 to worker-2.internal}
- {apiVersion: v1, kind: Event, reason: SuccessfulAttachVolume, firstTimestamp: "2025-12-31T22:59:41Z", involvedObject: *first,
   message: 'AttachVolume.Attach succeeded for volume "pvc-0f3c6a52-9b1e-4d77-8c20-5e4b7a9d1c36" '}
- {apiVersion: v1, kind: Event, reason: FailedMount, count: 2, involvedObject: *first,
   firstTimestamp: "2025-12-31T22:59:44Z", lastTimestamp: "2025-12-31T22:59:45Z", source: &two {component: kubelet, host: worker-2.internal},
   message: 'MountVolume.MountDevice failed for volume "pvc-0f3c6a52-9b1e-4d77-8c20-5e4b7a9d1c36" : rpc error: code = Internal desc = device /dev/xvdba not found'}
- {apiVersion: v1, kind: Event, reason: Started, firstTimestamp: "2025-12-31T22:59:47Z", involvedObject: *first, source: *two,
   message: Started container db}
- {apiVersion: v1, kind: Event, reason: Killing, firstTimestamp: "2025-12-31T23:00:19Z", involvedObject: *first, source: *two,
   message: Stopping container db}
- {apiVersion: v1, kind: Event, reason: Scheduled, eventTime: "2025-12-31T23:00:23.500000Z",
   involvedObject: &second {kind: Pod, namespace: shop, name: db-0, uid: 83f6b1d2-0c49-4a7e-b5d8-47e9a3c6f021},
   message: Successfully assigned shop/db-0 to worker-3.internal}
- {apiVersion: events.k8s.io/v1, kind: Event, reason: FailedAttachVolume, eventTime: "2025-12-31T23:00:35.000000Z", regarding: *second,
   note: 'AttachVolume.Attach failed for volume "pvc-0f3c6a52-9b1e-4d77-8c20-5e4b7a9d1c36" : rpc error: code = ResourceExhausted desc = no free slot'}
- {apiVersion: v1, kind: Event, reason: SuccessfulAttachVolume, firstTimestamp: "2025-12-31T23:00:40Z", involvedObject: *second,
   message: 'AttachVolume.Attach succeeded for volume "pvc-0f3c6a52-9b1e-4d77-8c20-5e4b7a9d1c36" '}
- {apiVersion: v1, kind: Event, reason: Started, firstTimestamp: "2025-12-31T23:00:47Z", involvedObject: *second,
   source: {component: kubelet, host: worker-3.internal}, message: Started container db}
