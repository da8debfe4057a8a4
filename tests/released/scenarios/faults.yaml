description: Every key of the rules that need no real driver.
volumes: {data: {}}
steps:
  - fault: {call: ControllerPublishVolume, volume: data, node: node-1, match: {readonly: false}, when: after, disconnect: true}
  - fault: {call: NodeStageVolume, probability: 1.0, skip: 0, times: 2, delay: 1s, error: Internal, message: disk on fire}
  - fault: {call: ControllerUnpublishVolume, malformed: true}
  - fault: {call: NodeUnpublishVolume, when: during, hold: dying, crash: true}
  - fault: {call: Probe, reply: {ready: true}}
  - fault: {call: NodeGetInfo, rewrite: {max_volumes_per_node: 5}}
  - hostFault: {op: mkdir, errno: ENOSPC, path: globalmount, by: kubelet, node: node-1, skip: 0, times: 1}
  - apiFault: {kind: VolumeAttachment, verb: read, by: kubelet, node: node-1, skip: 0, times: 1, message: etcd is busy}
  - cacheFault: {kind: Pod, by: kubelet, node: node-1, delay: 1s, hold: stale}
  - pause: {at: after-stage, volume: data, node: node-1, skip: 0, times: always, delay: 1s, hold: staged}
  - createPod: {name: web, volumes: [data]}
  - never: {call: NodeStageVolume, for: 30s}
  - release: stale
  - await: {held: staged}
  - release: staged
  - await: {pod: web, is: Running}
  - expect: {calls: [{call: NodeStageVolume, code: Internal}, {call: NodeStageVolume, code: OK}, NodePublishVolume], volume: data, node: node-1}
  - expect: {call: ControllerPublishVolume, volume: data, node: node-1, code: Unavailable, exactly: 1}
  - expect: {event: FailedMount, pod: web, contains: disk on fire, atLeast: 1}
  - expect: {logged: no space left on device, volume: data, node: node-1}
  - expect: {logged: etcd is busy}
  - deletePod: web
  - await: {held: dying}
  - release: dying
  - sleep: 1s
  - clearFaults
  - startDriver
